"""What follows from the options of `tune`, before any call."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from langchain_core.embeddings import Embeddings

from langchain_adareason.changes import KINDS
from langchain_adareason.changes.calibration import Calibrating
from langchain_adareason.changes.grounding import GroundedValues
from langchain_adareason.changes.kind import Kind
from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError, check_keywords
from langchain_adareason.evidence.trials import UNTOUCHED
from langchain_adareason.graph.setup import Setup, checked_start, embeddings_for
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.policy.about import check_cost_weight
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.identity import value_digest
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.metrics import Metric, MetricLike
from langchain_adareason.runs.options import JudgedOptions
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.task import Task, fingerprint
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.groups import group_start, together
from langchain_adareason.tasks.splits import (
    Examples,
    as_examples,
    as_unlabelled,
    question_key,
    stratified_order,
)
from langchain_adareason.tuning.logs import parted, sampled
from langchain_adareason.tuning.routes.options import RouteOptions
from langchain_adareason.tuning.teacher import Teacher

CHANGEABLE = (*(kind.name for kind in KINDS), "model")
MOST_EXAMPLES = 10_000
_USUALLY_TAUGHT, _MOST_TESTED = 120, 70
_IN_A_PROMPT = frozenset({"examples", "prompt", "reasoning"})
_NAMED_IN_IDENTITY = {"examples", "prompt", "reasoning", "model"}
"""Of the default kinds. More may be added, and a stored run must still be found."""


class TuningOptions(JudgedOptions, total=False):
    """The keyword arguments of `tune`, `atune` and `estimate_tuning`."""

    change: str | Collection[str | type[Kind]] | None
    """Any of "examples", "prompt", "descriptions", "reasoning", "settings", "calibration", "grounding" and "model"."""
    proposer: AnyRunnable | None
    """A stronger model, to write the rules. By default the model itself."""
    embeddings: Embeddings | None
    """Finds the nearest examples. all-MiniLM-L6-v2 by default."""
    cost_weight: float | None
    """The accuracy, from 0 to 1, that the cost of one untouched call is worth. See `Setup.price`."""
    metric: MetricLike | None
    """What the search and the verdict count: "accuracy", "macro_f1", "kappa", or a function of (outputs, examples)."""
    must_keep: Collection[str] | None
    """The ids of examples. A policy that gets one wrong, where your call gets it right, is not handed back."""
    start_from: Policy | None
    """Go on from this policy, with new examples or another model. The verdict is against it."""
    portable: bool
    """Find only what a plain prompt can hold, for `Policy.to_chat_prompt`."""
    models: Mapping[str, AnyRunnable] | None
    """Other models that may answer, by the names that the policy will know them by."""
    max_loss: float | None
    """The accuracy, from 0 to 1, that you expect at most to give up for a smaller bill. By default none."""
    unlabelled: Iterable[str | Example | dict[str, Any]] | None
    """Questions without answers, such as from logs. With these, `examples` may be empty."""
    teacher: AnyRunnable | None
    """A stronger model, to write references for the questions without answers, within the same budget."""


@dataclass(frozen=True, kw_only=True)
class TuningSetup(Setup):
    """What `tune` may change."""

    max_p_value = 0.1

    kinds: list[type[Kind]]
    routes: RouteOptions
    must_keep: list[Example]
    baseline: Policy
    """The user's call, or the policy to start from."""
    logs: list[Example]
    """A sample of the questions without answers."""
    teaching: "Teaching | None" = None
    """Set until the teacher has written. Its examples then have stand-ins for their answers."""
    taught: frozenset[str] = frozenset()
    """The digests of the examples whose references the teacher wrote."""

    @classmethod
    def of(cls, model: AnyRunnable, examples: Examples, options: TuningOptions) -> Self:
        check_keywords(options, TuningOptions)
        require_chat_model(model)  # Before the examples, with which it may have been swapped.
        examples, logs = parted(examples)
        if options.get("unlabelled") is not None:
            options = {**options, "unlabelled": (given := as_unlabelled(options["unlabelled"] or ()))}
            logs += given
        labelled = as_examples(examples) if logs and examples not in (None, [], ()) else []
        logs = sampled(logs, labelled, options.get("seed", 0))
        if options.get("teacher") is None:
            if logs and not (labelled or options.get("unlabelled")):
                raise UsageError(
                    "No example has an answer. Label some, or give a stronger model as `teacher`."
                )
            return cls._of(model, examples, options, logs)
        teaching = Teaching(Teacher.of(model, logs, options), labelled, options, logs)
        questions = teaching.teacher.task.training
        # A function of the user's is tried on real answers alone.
        unmeasured = (
            replace(teaching, options={**options, "metric": None})
            if callable(options.get("metric"))
            else teaching
        )
        setup = unmeasured.setup(model, [Example(**dict(each)) for each in questions[:_USUALLY_TAUGHT]])
        return cast("Self", replace(setup, teaching=teaching))

    @classmethod
    def _of(cls, model: AnyRunnable, examples: Examples, options: TuningOptions, logs: list[Example]) -> Self:
        check_cost_weight(options.get("cost_weight") or 0)
        names, kinds = _change(options.get("change"))
        start = checked_start(options)
        names = _portable(names, options, start) if options.get("portable") else names
        routes = RouteOptions.of(examples, options, names)
        if routes.is_wanted:  # A route's replies go out as they come.
            kinds = [kind for kind in kinds if kind not in {Calibrating, GroundedValues}]
        program = Program.around(model, options.get("program"), options.get("inputs"), models=routes.models)
        require_chat_model(options.get("proposer") or model, "proposer")
        task = routes.task(program, options)
        must_keep = _must_keep(options.get("must_keep"), task)
        # They are scored first, since they have a say in every later change.
        first = set(map(id, must_keep))
        task = replace(task, training=together(sorted(task.training, key=lambda each: id(each) not in first)))
        if len(task.training) > MOST_EXAMPLES:
            note = f"{MOST_EXAMPLES:,} of the {len(task.training):,} examples are used."
            task = replace(task, training=task.training[:MOST_EXAMPLES], notes=[*task.notes, note])
        return cls(
            model=model,
            options=options,
            task=task,
            embeddings=embeddings_for(options, task.examples),
            preview=Preview.of(task),
            kinds=[kind for kind in kinds if kind.name in routes.change],
            routes=routes,
            must_keep=must_keep,
            logs=logs,
            baseline=start or UNTOUCHED,
            metric=Metric.of(options.get("metric"), task.training if routes.labelled else []),
        )

    def as_in(self, journal: Journal, thread: str) -> tuple[Self, list[dict[str, Any]]]:
        """With the references that the teacher writes, or wrote."""
        if self.teaching is None:
            return super().as_in(journal, thread)
        examples, spend = self.teaching.teacher.write(journal, thread)
        setup = self.teaching.setup(self.model, examples)
        task, taught = replace(setup.task, already_spent=spend), frozenset(map(digest, examples))
        return cast("Self", replace(setup, task=task, taught=taught)).as_in(journal, thread)

    @property
    def further_questions(self) -> dict[str, list[str | None]]:
        return super().further_questions | {digest(each): [each.text, each.id] for each in self.logs}

    @property
    def change(self) -> frozenset[str]:
        return self.routes.change

    @property
    def identities(self) -> list[dict[str, Any]]:
        """Whatever the order of its examples."""
        is_default = self.options.get("change") is None
        own: dict[str, Any] = {
            "proposer": model_identity(self.proposer),
            "change": [sorted(self.change & _NAMED_IN_IDENTITY if is_default else self.change), is_default],
            "cost_weight": self.options.get("cost_weight"),
        }
        if metric := self.options.get("metric"):
            own["metric"] = value_digest(metric)
        if self.baseline is not UNTOUCHED:
            own["start_from"] = self.baseline.fingerprint
        if self.options.get("portable"):
            own["portable"] = True
        if self.logs and not self.routes.unlabelled:
            own["logs"] = [fingerprint(self.logs), bool(self.taught)]
        if self.must_keep:
            own["must_keep"] = sorted(map(digest, self.must_keep))
        return [self.identity("tune", **own, **self.task.stated_identity, **self.routes.identity)]


@dataclass(frozen=True, slots=True)
class Teaching:
    """A run's arguments, before its teacher has written."""

    teacher: Teacher
    labelled: list[Example]
    options: TuningOptions
    logs: list[Example]

    def setup(self, model: AnyRunnable, written: list[Example]) -> TuningSetup:
        """People's labels are kept for the verdict, where they are enough for one and it has no others."""
        options: TuningOptions = {**self.options, "teacher": None, "unlabelled": None}
        labelled = self.labelled
        if options.get("test_examples") is None and len(labelled) >= FEWEST_PAIRS:
            ordered = together(stratified_order(sorted(labelled, key=digest), options.get("seed", 0)))
            count = group_start(ordered, _MOST_TESTED)
            options["test_examples"], labelled = ordered[:count], ordered[count:]
        return TuningSetup._of(model, [*labelled, *written], options, self.logs)  # noqa: SLF001


def _portable(names: frozenset[str], options: TuningOptions, start: Policy | None) -> frozenset[str]:
    """Those of the changes that a plain prompt can hold."""
    beyond = names - _IN_A_PROMPT if options.get("change") else frozenset()
    beyond |= {name for name in ("models", "max_loss") if options.get(name) is not None}
    if start:
        start.to_chat_prompt()  # It may be handed back.
    if beyond:
        raise UsageError(f"A plain prompt cannot hold {min(beyond)!r}. Leave that out, or `portable`.")
    return names & _IN_A_PROMPT


def _must_keep(given: Any, task: Task) -> list[Example]:
    """The examples with these ids or, where one repeats a question, the one that was kept."""
    if given is not None and not isinstance(given, Iterable):
        raise UsageError(f'`must_keep` is a list of examples\' ids, such as ["row3"], not {given!r:.60}.')
    ids, key = (
        {given} if isinstance(given, str) else set(map(str, given or ())),
        question_key(task.program.inputs),
    )
    if not ids:
        return []
    wanted = {key(each) for part in task.given for each in part if each.id in ids}
    found = [each for each in [*task.training, *task.held_out] if key(each) in wanted]
    used = set(map(key, found))
    named = {each.id for part in task.given for each in part if each.id in ids and key(each) in used}
    if unknown := sorted(ids - named):
        raise UsageError(
            f"`must_keep` names {unknown[0]!r:.60}, and no example that is used has that id. "
            "Give ids as Example(id=...), or in a column `id`."
        )
    return found


def _change(given: Any) -> tuple[frozenset[str], list[type[Kind]]]:
    """The names of what may be changed, and every kind that is known, those given as a class too."""
    is_several = isinstance(given, list | tuple | set | frozenset)
    listed = CHANGEABLE if given is None else given if is_several else [given]
    own = [each for each in listed if isinstance(each, type) and issubclass(each, Kind) and each not in KINDS]
    if not listed or any(each not in (*CHANGEABLE, *own) for each in listed):
        raise UsageError(f"`change` takes any of {', '.join(map(repr, CHANGEABLE))}, not {given!r:.80}.")
    return frozenset(getattr(each, "name", each) for each in listed), [*KINDS, *own]
