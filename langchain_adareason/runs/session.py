"""A session: one run, with its task, its gate and its trials. No other code runs a program."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor, var_child_runnable_config

from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, CallFailedError, RunStoppedError, UsageError
from langchain_adareason.models.async_caller import async_caller, wait_for
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.call import Plan, arun_plan, run_plan
from langchain_adareason.models.gate import DEFAULT_CONCURRENCY, Gate
from langchain_adareason.models.meter import meters_unlogged
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import CallScope
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.runs.health import health_notes
from langchain_adareason.runs.journal import Journal, naming_damage, open_journal
from langchain_adareason.runs.migrations import upgrade_folder
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.pair import Pair
from langchain_adareason.runs.player import Fact, Player
from langchain_adareason.runs.program import Editor, Exchange, Trial
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.example import Example

_T = TypeVar("_T")
_FAILURES_THAT_STOP = 4
_FIRST_PAIRS = 2


class Session:
    """Plays trials side by side, each at most once. Results come in the order of asking."""

    def __init__(self, task: Task, journal: Journal, run_id: str) -> None:
        """Open the run `run_id` of `journal`, in which its examples keep the order that they first had."""
        self.run_id = run_id
        self.journal = journal.section(run_id)
        is_new = self.journal.get("split") is None
        if is_new or self.journal.get("questions") is None:  # By these an example is found, to be erased.
            self.journal.put("questions", task.questions)
        # A run that began with no groups goes on without, or its requests would change.
        groups = self.journal.fact("groups", dict[str, str], lambda: task.groups if is_new else {})
        self.task = task.with_split(self.journal.fact("split", list[list[str]], lambda: task.split), groups)
        self._shared = journal.shared_by(run_id)
        self._trials = self.journal.section("trials")
        self._reward_digest = task.reward_digest
        self._tools = task.tools
        self.reopen()

    @classmethod
    def find(
        cls,
        task: Task,
        journal: Journal,
        identities: Sequence[Mapping[str, Any]],
        baseline: Sequence[Trial] = (),
        thread: str = "run",
    ) -> Self:
        """The run that has one of these `identities` and whose trials still hold, or else a new one.

        Args:
            task: What to run.
            journal: Holds any number of runs.
            identities: Ways to say what the run is.
            baseline: Trials by which to check a run that did not record its edits.
            thread: Runs of one thread share their replies.
        """
        changed = None
        for run_id in journal.runs(thread, identities):
            session = cls(task, journal, run_id)
            if (changed := session.first_change(baseline)) is None:
                return session
        if changed:
            warnings.warn(
                f"The requests or the score for example {changed.label} have changed since the earlier run, so "
                "this is a new run, with a budget of its own. Replies to unchanged requests are reused.",
                stacklevel=1,
            )
        return cls(task, journal, journal.add_run(thread, identities))

    def first_change(self, baseline: Sequence[Trial]) -> Example | None:
        """An example on which a recorded trial would now send other requests, or get another score."""
        examples = {digest(example): example for example in self.task.examples}
        trials, facts = {trial.key: trial for trial in baseline}, {}
        # Read ahead, since an editor may run on an event loop, where a server's store cannot be read.
        stored = cache(self._edit)
        for key, record in sorted(self._trials.records().items()):
            if (edits := record.get("edits")) is not None or record.get("edit"):
                example, _, source, sample = key.split("/")
                edit = record["edit"] and stored(record["edit"])
                made = {asked: stored(name) for asked, name in (edits or {}).items()}
                editor = None if edits is None else partial(_as_before, made)
                trials[key] = Trial(
                    self.task.program, examples[example], edit, source, int(sample), record["reply"], editor
                )
            if key in trials and record["outcome"]["status"] != "failed":
                facts[key] = Fact(**record)
        # One alone at first, since a change is usually in every request.
        for keys in (list(facts)[:1], list(facts)[1:]):
            checks = [partial(self._player.holds, trials[key], facts[key]) for key in keys]
            held = self._side_by_side([partial(self.gate.retrying, check, "rehearsal") for check in checks])
            if not all(held):
                return trials[keys[held.index(False)]].example
        return None

    def reopen(self) -> None:
        """Count the run's calls anew from the journal, on behalf of whoever calls now."""
        self._open_gate("", self.task.options.get("budget"), self.task.already_spent)

    def part(self, name: str, budget: Budget | None, already_spent: Spend) -> Self:
        """This run, with a gate that counts its own calls on top of `already_spent`."""
        part = copy.copy(self)
        part._open_gate(name, budget, already_spent)  # noqa: SLF001
        return part

    def play(self, trials: Sequence[Trial]) -> list[Outcome]:
        """The outcome of each trial.

        Raises:
            BudgetExceededError: Not all of them fitted. Which did may depend on timing.
            RunStoppedError: The provider failed for good, or rejected every request.
        """
        distinct = {trial.key: trial for trial in trials}
        facts = dict(
            zip(
                distinct, self._side_by_side([partial(self._fact, t) for t in distinct.values()]), strict=True
            )
        )
        failed = [trial for key, trial in distinct.items() if facts[key].outcome.status == "failed"]
        if (
            len(failed) == len(distinct)
            and len({trial.example.text for trial in failed}) >= _FAILURES_THAT_STOP
        ):
            # No one example is at fault. Nothing is recorded, so that a resumed run asks again.
            error = facts[failed[0].key].outcome.error
            raise RunStoppedError(f"All of the last {len(failed)} examples failed. {error}")
        for trial in failed:
            self._record(trial, facts[trial.key], {})
        return [facts[trial.key].outcome for trial in trials]

    def compare(self, sides: Sequence[tuple[Trial, Trial]], spent: Spend) -> list[Pair]:
        """As many pairs as the budget covers after `spent`. The first wave is small, and shows what a pair costs."""
        pairs: list[Pair] = []
        cost, count = Spend(), _FIRST_PAIRS
        with suppress(BudgetExceededError):
            while now := sides[len(pairs) : len(pairs) + count]:
                trials = [trial for pair in now for trial in pair]
                played = dict(zip((trial.key for trial in trials), self.play(trials), strict=True))
                pairs += [Pair.on(old.example, played[old.key], played[new.key]) for old, new in now]
                cost = sum((outcome.spend + outcome.grading for outcome in played.values()), cost)
                count = (self.task.budget.affordable(spent + cost, cost, len(pairs)) + 1) // 2
        return pairs

    def ask(self, plans: Mapping[str, Plan[_T]], sample: int = 0) -> list[_T | None]:
        """The result of each plan of calls, by its key in the journal, or None where a request was rejected."""

        def result(key: str, plan: Plan[_T]) -> _T | None:
            with (
                CallScope(self.gate, key, sample).entered(),
                suppress(CallFailedError, OutputParserException),
            ):
                return wait_for(arun_plan(plan)) if async_caller.get() else run_plan(plan)
            return None

        return self._side_by_side([partial(result, key, plan) for key, plan in plans.items()])

    def first_requests(self, examples: Sequence[Example], *, may_skip: bool = False) -> dict[int, Request]:
        """What the program first asks its model about each example, by its place. None of these is sent.

        With `may_skip`, the program may answer some examples without its model, though not all.
        """
        found = self._side_by_side(
            [partial(self._player.first_request, Trial(self.task.program, e)) for e in examples]
        )
        requests = {place: request for place, request in enumerate(found) if request}
        if len(requests) < len(found) and not (may_skip and requests):
            raise UsageError(
                f"On example {examples[found.index(None)].label} the program never called the model that "
                "it was given. Build the chain around the function's own argument."
            )
        return requests

    def try_out(self, trials: Sequence[Trial]) -> list[Fact]:
        """The results of trials with made-up replies, which say nothing of the model and are not recorded."""
        jobs = [partial(self.gate.retrying, partial(self._player.play, trial), trial.key) for trial in trials]
        return self._side_by_side(jobs)

    def exchanges(self, trial: Trial) -> list[Exchange]:
        """What passed between the program and its model in a trial that had an editor."""
        return Fact(**self._trials.get(trial.key)).exchanges

    def recorded(self, trial: Trial) -> Outcome | None:
        record = self._trials.get(trial.key)
        return record and Outcome(**record["outcome"])

    def results(self) -> list[tuple[Example, Outcome]]:
        """Every trial of the run so far."""
        examples = {digest(example): example for example in self.task.examples}
        records = sorted(self._trials.records().items())
        return [(examples[key.partition("/")[0]], Outcome(**record["outcome"])) for key, record in records]

    def notes(self, own: Sequence[str], spend: Spend) -> list[str]:
        """For the report: what was left out or approximated, around a method's `own` notes."""
        return [*self.task.notes, *own, *health_notes(self.results(), spend)]

    def _open_gate(self, name: str, budget: Budget | None, already_spent: Spend) -> None:
        self.gate = Gate(
            budget,
            self.journal.section("ledger").section(name or "all"),
            self._shared.section("replies"),
            max_concurrency=self.task.options.get("max_concurrency", DEFAULT_CONCURRENCY),
            already_spent=already_spent,
            on_spend=self.task.options.get("on_progress"),
        )
        self._player = Player(self.gate, self.task.reward, self._reward_digest, self._tools)

    def _fact(self, trial: Trial) -> Fact:
        if record := self._trials.get(trial.key):
            return Fact(**record)
        shared = self._shared.section("trials")
        known = [Fact(**each) for each in shared.get(trial.key) or ()]
        made: dict[str, Edit] = {}
        watched = replace(trial, editor=trial.editor and partial(_noting, trial.editor, made))
        fact = self.gate.retrying(partial(self._player.play, watched, known), trial.key)
        if fact.outcome.status != "failed":
            self._record(trial, fact, made)
            shared.put(trial.key, [fact, *(each for each in known if each != fact)])
        return fact

    def _record(self, trial: Trial, fact: Fact, made: Mapping[str, Edit]) -> None:
        """With its edit, or those that its editor `made`, so that it can be rehearsed without its learner."""

        def kept(edit: Edit) -> str:
            self._shared.section("edits").put(name := digest(edit), edit)
            return name

        edit = trial.edit and kept(trial.edit)
        edits = {asked: kept(each) for asked, each in made.items()} if trial.editor else None
        self._trials.put(trial.key, {**dict(fact), "edit": edit, "edits": edits, "reply": trial.reply})

    def _edit(self, name: str) -> Edit:
        with naming_damage("journal"):
            return Edit(**self._shared.section("edits").get(name))

    def _side_by_side(self, jobs: Sequence[Callable[[], _T]]) -> list[_T]:
        with meters_unlogged(), ContextThreadPoolExecutor(self.gate.max_concurrency) as executor:
            try:
                futures = [executor.submit(self._guarded, job) for job in jobs]
                wait(futures)
            except KeyboardInterrupt:
                # Leaving the executor waits for the calls in flight, which are paid for.
                self.gate.stop(RunStoppedError("The run was interrupted."))
                raise
        self.gate.raise_if_stopped()
        return [future.result() for future in futures]

    def _guarded(self, job: Callable[[], _T]) -> _T:
        self.gate.raise_if_stopped()
        # An enclosing graph's checkpointer and streams must not leak into the user's program.
        var_child_runnable_config.set(None)
        try:
            return job()
        except BudgetExceededError:
            raise
        except BaseException as error:
            self.gate.stop(error)
            raise


def _as_before(made: Mapping[str, Edit], asked: Asked) -> Edit:
    return made.get(asked.key, Edit())


def _noting(editor: Editor, made: dict[str, Edit], asked: Asked) -> Edit | AIMessage:
    if isinstance(edit := editor(asked), Edit):
        made[asked.key] = edit
    return edit


@contextmanager
def open_folder(run_dir: str | Path | None) -> Iterator[Journal]:
    """The journal in `run_dir`, in today's format, or one in memory."""
    with open_journal(run_dir) as journal:
        upgrade_folder(journal, run_dir)
        yield journal


def dry_session(task: Task) -> Session:
    """A session that may call no model, and keeps nothing."""
    with open_folder(None) as journal:
        session = Session.find(replace(task, training=[], held_out=[], given=((), ())), journal, [{}])
    return session.part("dry", Budget(calls=1), Spend(calls=1))
