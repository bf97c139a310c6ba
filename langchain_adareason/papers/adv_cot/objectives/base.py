"""The decisions on which objectives differ, and the comparisons by J that they share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from langchain_adareason.papers.adv_cot.drafts import Draft
from langchain_adareason.papers.adv_cot.loss import adversarial_loss
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Prompts
from langchain_adareason.papers.adv_cot.state import PromptCandidate, Turn
from langchain_adareason.papers.adv_cot.workspace import Case, Workspace, ratings
from langchain_adareason.prompting.judging import Judgement
from langchain_adareason.prompting.vote import Strategy

MOST_HARD_CASES = 4
_CONFIDENT = 0.7


class Ruling(NamedTuple):
    """What becomes of a candidate, and why."""

    result: Literal["kept", "dropped", "racing"]
    reason: str


class Objective(ABC):
    """Holds no state of its own."""

    batch_size: int
    demonstrations: int
    strategy: Strategy
    """How answers are picked where the verifier is on, unless its study says otherwise."""
    clear_rise: float
    """Of J, which a discriminator's candidate must pass."""
    keeps_sentences: bool
    """Whether the user's own instruction is only added to, unless `frozen` says which parts must stay."""

    @abstractmethod
    def first_prompts(self, *, has_program: bool) -> Prompts:
        """Where a run starts, unless the user gives an instruction."""

    def seed_generator(self, work: Workspace) -> None:  # noqa: B027
        """Before the first round."""

    def seed_discriminator(self, work: Workspace) -> None:  # noqa: B027
        """Before the first round is scored."""

    @abstractmethod
    def cases(self, work: Workspace) -> list[Case]:
        """The real and the fake answers of this round, on which J is computed."""

    @abstractmethod
    def turns(self, work: Workspace, real: list[float], fake: list[float]) -> list[Turn]:
        """What to try changing in a round whose cases were rated so."""

    def tries(self, work: Workspace) -> int:
        """The most candidates for the turn under way."""
        return work.settings.candidates

    def tries_bare_question(self, work: Workspace) -> bool:  # noqa: ARG002
        """Whether the next candidate is to have no instruction at all."""
        return False

    def hard_cases(self, work: Workspace) -> list[tuple[Case, dict[str, str]]]:
        """For the proposer: the answers that were found out, or misjudged, each with what it is told of them."""
        is_generator, prompts = work.progress.turn[0] == "generator", work.progress.prompts

        def ease(judged: tuple[Case, Judgement | None]) -> float:
            case, judgement = judged
            if judgement is None:
                return float(is_generator)
            return judgement.probability if is_generator or case.is_real else 1 - judgement.probability

        cases = [case for case in self.cases(work) if not (is_generator and case.is_real)]
        ranked = sorted(zip(cases, work.judge(prompts, cases), strict=True), key=ease)
        hard = [judged for judged in ranked if ease(judged) < _CONFIDENT][:MOST_HARD_CASES] or ranked[:1]
        told = []
        for case, judgement in hard:
            truth = {} if is_generator else {"truth": prompts.options[0 if case.is_real else 1]}
            told.append((case, truth | ({"judgement": judgement.text} if judgement else {})))
        return told

    def check_instruction(self, work: Workspace, text: str, original: str) -> None:  # noqa: B027
        """Raise `MalformedError` for a well-formed instruction that is still unfit."""

    @abstractmethod
    def rewrite(self, draft: Draft, old: Demonstration) -> Demonstration:
        """Another demonstration in place of `old`."""

    @abstractmethod
    def try_out(self, work: Workspace, candidate: PromptCandidate) -> bool:
        """Have the generator answer under its candidate. True if it has more to answer."""

    def assess(self, work: Workspace, candidate: PromptCandidate) -> Ruling:
        """The discriminator's candidate must raise J, and the generator's lower it."""
        if candidate.proposal.side == "generator":
            return self.screen(work, candidate, work.progress.batch)
        # A case that the candidate's demonstrations show would be given away, with stand-ins or without.
        shown = [[each.input, each.output] for each in candidate.prompt.demonstrations]
        sources = {each.source for each in candidate.prompt.demonstrations}
        cases = [
            case
            for case in self.cases(work)
            if (texts := [case.question, case.answer]) not in shown
            and (case.example not in sources or work.run.redacted(texts) == texts)
        ]
        sides = (work.progress.prompts, work.progress.with_candidate())
        return self._by_loss(candidate, cases, *(work.judge(prompts, cases) for prompts in sides))

    def screen(self, work: Workspace, candidate: PromptCandidate, examples: Sequence[int]) -> Ruling:
        """Both generators' answers to the same questions, each taken as fake, beside the same real answers."""
        progress = work.progress
        real = [case for case in self.cases(work) if case.is_real]
        old, new = (
            {case.example: replace(case, is_real=False) for case in work.answers(prompts, examples)}
            for prompts in (progress.prompts, progress.with_candidate())
        )
        before, after = (real + [side[index] for index in old if index in new] for side in (old, new))
        return self._by_loss(
            candidate, before, work.judge(progress.prompts, before), work.judge(progress.prompts, after)
        )

    def studied_strategy(self, scores: Mapping[Strategy, list[float]]) -> Strategy:  # noqa: ARG002
        """How to pick answers, given each strategy's scores on the same paths."""
        return self.strategy

    def _by_loss(
        self,
        candidate: PromptCandidate,
        cases: Sequence[Case],
        before: Sequence[Judgement | None],
        after: Sequence[Judgement | None],
    ) -> Ruling:
        """On the cases that were judged both times, if those are at least half, and hold a fake."""
        both = [row for row in zip(cases, before, after, strict=True) if row[1] and row[2]]
        if 2 * len(both) < len(cases) or all(case.is_real for case, _, _ in both):
            return Ruling("dropped", "J could not be computed, for lack of readable verdicts")
        kept, *sides = zip(*both, strict=True)
        old, new = (adversarial_loss(*ratings(kept, side)) for side in sides)
        candidate.amend(incumbent_loss=old, loss=new)
        is_better = new < old if candidate.proposal.side == "generator" else new > old + self.clear_rise
        return Ruling("kept" if is_better else "dropped", f"J went from {old:.3f} to {new:.3f}")
