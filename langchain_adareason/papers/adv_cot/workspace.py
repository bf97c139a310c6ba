"""What a node works with: the run, its progress, and the session that makes this step's calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from langchain_core.messages import AIMessage, HumanMessage

from langchain_adareason.digest import digest
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Prompts, Proposal
from langchain_adareason.papers.adv_cot.settings import Role
from langchain_adareason.papers.adv_cot.setup import PromptSetup
from langchain_adareason.papers.adv_cot.state import Progress, PromptCandidate
from langchain_adareason.prompting.judging import Judgement
from langchain_adareason.runs.session import Session
from langchain_adareason.tasks.rewards.base import RIGHT

_DISCRIMINATOR_FIELDS = {"discriminator", "options", "discriminator_reasons"}


@dataclass(frozen=True, slots=True)
class Case:
    """An answer to a training example, for the discriminator."""

    example: int
    question: str
    answer: str
    is_real: bool
    score: float = 0.0


def ratings(cases: Sequence[Case], judgements: Sequence[Judgement | None]) -> tuple[list[float], list[float]]:
    """D on the real cases and on the fake ones. A case with no readable verdict is left out."""
    rated = [(case.is_real, j.probability) for case, j in zip(cases, judgements, strict=True) if j]
    return [p for is_real, p in rated if is_real], [p for is_real, p in rated if not is_real]


class Workspace:
    """Replies are journaled by what was asked, so asking again for one, in any later node, costs nothing."""

    def __init__(
        self,
        run: PromptSetup,
        session: Session,
        progress: Progress,
        announce: Callable[[dict[str, object]], None],
    ) -> None:
        self.run, self.settings, self.objective = run, run.settings, run.objective
        self.session = session
        self.progress = progress
        self.announce = announce
        # A later release may word the first prompts differently.
        self.baseline = session.journal.fact("baseline", Prompts, lambda: run.baseline)
        self.trial = run.trial
        self._step = digest(progress)

    @contextmanager
    def phase(self, name: str, budget: Budget) -> Iterator[None]:
        """Admit calls up to `budget`, and add them to the progress.

        A step counts its own calls on top of its checkpoint's, so a fork has the budget left at that point.
        """
        self.session = self.session.part(f"{self._step}-{name}", budget, self.progress.spend)
        try:
            yield
        finally:
            self.progress.spend = self.session.gate.spend

    def unused(self, barred: set[int]) -> list[int]:
        """Training examples from the cursor on, round again, less any that a demonstration shows."""
        progress, count = self.progress, len(self.run.learning_examples)
        prompts = progress.prompts
        sides = (prompts.generator, progress.with_candidate().generator, prompts.discriminator)
        used = barred | {shown.source for side in sides for shown in side.demonstrations}
        return [index for step in range(count) if (index := (progress.cursor + step) % count) not in used]

    def take(self, count: int) -> list[int]:
        """The next unused examples."""
        if taken := self.unused(set())[:count]:
            self.progress.cursor = taken[-1] + 1
        return taken

    def answers(self, prompts: Prompts, indices: Sequence[int], samples: int = 1) -> list[Case]:
        """What the generator answers inside the user's program. A right answer counts as real."""
        asked = list(product(indices, range(samples)))
        outcomes = self.session.play([self.trial(prompts, index, sample) for index, sample in asked])
        return [
            Case(index, *outcome.exchange, is_real=outcome.score >= RIGHT, score=outcome.score)
            for (index, _), outcome in zip(asked, outcomes, strict=True)
            if outcome.exchange and outcome.status != "failed"
        ]

    def reference(self, beside: Case) -> Case:
        """The labelled answer to the same question."""
        return replace(beside, answer=self.run.examples[beside.example].worked_answer, is_real=True)

    def rationales(self, beside: Sequence[Case]) -> list[Case]:
        """The labelled answers to the same questions, where they come with their reasoning."""
        return [self.reference(case) for case in beside if self.run.examples[case.example].rationale]

    def demonstration(self, case: Case, decision: str | None = None) -> Demonstration:
        """With stand-ins from the start, so that what is tried is what is served."""
        texts = self.run.redacted({"input": case.question, "output": case.answer, "decision": decision})
        return Demonstration.model_validate({**texts, "source": case.example})

    def judge(self, prompts: Prompts, cases: Sequence[Case]) -> list[Judgement | None]:
        """The discriminator's judgement of each case, or None where it gave none."""
        kept = self.session.journal.section("judgements")
        shown = prompts.model_dump(include=_DISCRIMINATOR_FIELDS, exclude_defaults=True)
        keys = [digest([shown, case.question, case.answer]) for case in cases]
        known = {key: kept.get(key) for key in keys}
        plans = {
            key: prompts.judge.rate(self.run.models["discriminator"], [(case.question, case.answer)])
            for key, case in zip(keys, cases, strict=True)
            if known[key] is None
        }
        for key, result in zip(plans, self.session.ask(plans), strict=True):
            judgement = result[0][0] if result else None
            known[key] = judgement.model_dump() if judgement else {}
            kept.put(key, known[key])
        return [Judgement(**known[key]) if known[key] else None for key in keys]

    def right_judgements(self, cases: Sequence[Case]) -> list[Demonstration]:
        """The discriminator's own judgements, of one real case and one fake, that reached the right verdict."""
        shown: dict[bool, Demonstration] = {}
        for case, judgement in zip(cases, self.judge(self.progress.prompts, cases), strict=True):
            if judgement and (judgement.probability > 0.5) == case.is_real:  # noqa: PLR2004
                shown.setdefault(case.is_real, self.demonstration(case, judgement.text))
        return list(shown.values())

    def write(self, role: Role, prompt: str) -> AIMessage | None:
        """One reply of the proposer or the modifier, or None if the provider rejected the request."""

        def plan() -> Plan[AIMessage]:
            settings = {"temperature": self.settings.proposer_temperature}
            [reply] = yield [Call(self.run.models[role], [HumanMessage(prompt)], settings, role=role)]
            return reply

        return self.session.ask({role: plan()}, sample=self.progress.step)[0]

    def record(self, proposal: Proposal) -> None:
        """Add a settled proposal to the history."""
        prompts = self.progress.prompts
        self.progress.prompts = prompts.model_copy(update={"history": [*prompts.history, proposal]})
        self.announce({"proposal": proposal.model_dump()})

    def settle(self, candidate: PromptCandidate, status: Literal["kept", "dropped"], reason: str) -> None:
        """Keep or drop the candidate. The first one to be kept ends its turn."""
        progress = self.progress
        if status == "kept":
            progress.prompts, progress.attempts = progress.with_candidate(), self.settings.candidates
        candidate.amend(status=status, reason=reason)
        self.record(candidate.proposal)
        progress.candidate = None
