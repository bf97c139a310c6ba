"""What a node works with: the run, its progress, and the gate for this step's calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from langchain_core.messages import AIMessage, HumanMessage

from langchain_adareason.adv_cot.judging import Judgement, judge
from langchain_adareason.adv_cot.prompts import Prompts
from langchain_adareason.adv_cot.run import Run
from langchain_adareason.adv_cot.settings import Role
from langchain_adareason.adv_cot.state import Progress
from langchain_adareason.digest import digest
from langchain_adareason.evaluation.episodes import Episode, Runner
from langchain_adareason.evaluation.outcome import Outcome
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.journal import Journal

_GENERATOR_FIELDS = {"generator", "temperature"}
_DISCRIMINATOR_FIELDS = {"discriminator", "options", "discriminator_reasons"}


@dataclass(frozen=True, slots=True)
class Case:
    """An answer to a training example, for the discriminator."""

    example: int
    question: str
    answer: str
    is_real: bool


class Workspace:
    """Replies are journaled by what was asked, so asking again for one, in any later node, costs nothing."""

    runner: Runner
    """Set within a `phase`."""

    def __init__(
        self, run: Run, progress: Progress, journal: Journal, announce: Callable[[dict[str, object]], None]
    ) -> None:
        self.run = run
        self.settings = run.settings
        self.progress = progress
        self.journal = journal
        self.announce = announce
        self._step = digest(progress)

    @contextmanager
    def phase(self, name: str, budget: Budget) -> Iterator[None]:
        """Admit calls up to `budget`, and add them to the progress.

        A step counts its own calls on top of its checkpoint's, so a fork has the budget left at that point.
        """
        gate = Gate(
            budget,
            self.journal.section("calls").section(f"{self._step}-{name}"),
            max_concurrency=self.settings.max_concurrency,
            already_spent=self.progress.spend,
            on_spend=self.run.resources.on_progress,
        )
        self.runner = Runner(gate, self.journal.section("episodes"), self.run.task.reward)
        try:
            yield
        finally:
            self.progress.spend = gate.spend

    def episode(
        self, prompts: Prompts, index: int, sample: int = 0, scripted_reply: str | None = None
    ) -> Episode:
        example = self.run.examples[index]
        fields = (
            _GENERATOR_FIELDS if prompts.strategy == "single" else set(Prompts.model_fields) - {"history"}
        )
        notes = {"prompts": prompts, "verifier": self.run.resources.model("discriminator")}
        if scripted_reply is not None:
            notes["scripted_reply"] = scripted_reply
        key = f"{index}/{digest([prompts.model_dump(include=fields, exclude_defaults=True), scripted_reply])}/{sample}"
        return Episode(
            key, self.run.resources.trainee, example, self.run.resources.example_input(example), notes
        )

    def generate(self, prompts: Prompts, indices: Sequence[int]) -> list[Outcome]:
        """Run the user's program on these examples."""
        return self.runner.run_once_each([self.episode(prompts, index) for index in indices])

    def judge(self, prompts: Prompts, cases: Sequence[Case]) -> list[Judgement | None]:
        """The discriminator's judgement of each case, or None where it gave none."""
        kept = self.journal.section("judgements")
        shown = prompts.model_dump(include=_DISCRIMINATOR_FIELDS, exclude_defaults=True)
        keys = [digest([shown, case.question, case.answer]) for case in cases]
        known = {key: kept.get(key) for key in keys}
        model = self.run.resources.model("discriminator")
        plans = {
            key: judge(model, prompts, [(case.question, case.answer)])
            for key, case in zip(keys, cases, strict=True)
            if known[key] is None
        }
        for key, result in zip(plans, self.runner.run_plans(plans), strict=True):
            judgement = result[0][0] if result else None
            known[key] = judgement.model_dump() if judgement else {}
            kept.put(key, known[key])
        return [Judgement(**known[key]) if known[key] else None for key in keys]

    def write(self, role: Role, prompt: str) -> AIMessage | None:
        """One reply of the proposer or the modifier, or None if the provider rejected the request."""

        def plan() -> Plan[AIMessage]:
            settings = {"temperature": self.settings.proposer_temperature}
            [reply] = yield [
                Call(self.run.resources.model(role), [HumanMessage(prompt)], settings, role=role)
            ]
            return reply

        return self.runner.run_plans({role: plan()})[0]

    def results(self) -> list[tuple[int, Outcome]]:
        """Every episode of the run so far, with its example."""
        records = sorted(self.journal.section("episodes").records().items())
        return [(int(key.partition("/")[0]), Outcome(**record)) for key, record in records]
