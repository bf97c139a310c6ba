"""Right answers against wrong ones, both the model's own. J only screens, and a race on fresh examples decides."""

from collections.abc import Mapping

from langchain_adareason.papers.adv_cot import race, wording
from langchain_adareason.papers.adv_cot.checks import MalformedError
from langchain_adareason.papers.adv_cot.drafts import Draft
from langchain_adareason.papers.adv_cot.loss import beats_chance
from langchain_adareason.papers.adv_cot.objectives.base import MOST_HARD_CASES, Objective, Ruling
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Prompt, Prompts
from langchain_adareason.papers.adv_cot.state import PromptCandidate, Turn
from langchain_adareason.papers.adv_cot.workspace import Case, Workspace
from langchain_adareason.prompting.quoting import Quotes, texts_of
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.runs.statistics import ALPHA, paired_gain

_CASES_A_SIDE = 4
_FEWEST_RIGHT = 2
_VERIFIER_EVIDENCE = 0.15
_INSTRUCTION_TURN = ("generator", "instruction")


class Default(Objective):
    """Style cannot tell its two sides apart, and little is spent on the discriminator."""

    batch_size, demonstrations = 10, 3
    strategy = "single"
    clear_rise = 0.1
    keeps_sentences = True

    def first_prompts(self, *, has_program: bool) -> Prompts:
        instruction = "" if has_program else f"{wording.STEP_BY_STEP} {wording.ANSWER_LINE}"
        return Prompts(generator=Prompt(instruction=instruction))

    def cases(self, work: Workspace) -> list[Case]:
        answers = work.answers(work.progress.prompts, work.progress.batch)
        real, fake = ([case for case in answers if case.is_real == side] for side in (True, False))
        if len(real) < _FEWEST_RIGHT:
            real += work.rationales(fake)
        return real[:_CASES_A_SIDE] + fake[:_CASES_A_SIDE]

    def turns(self, work: Workspace, real: list[float], fake: list[float]) -> list[Turn]:
        parts, turns = work.run.changing_parts, list[Turn]()
        if parts and real and fake and (min(real) < 0.5 or max(fake) > 0.5):  # noqa: PLR2004
            turns.append(("discriminator", parts[(work.progress.round - 1) % len(parts)]))
        if not all(case.is_real for case in self.cases(work)):
            turns += [("generator", part) for part in parts]
        return turns

    def tries(self, work: Workspace) -> int:
        return 1 if work.progress.turn[0] == "discriminator" else work.settings.candidates

    def tries_bare_question(self, work: Workspace) -> bool:
        """Our own first instruction can do harm that no rewrite undoes."""
        settings, prompts = work.settings, work.progress.prompts
        is_ours = settings.instruction is None and not settings.frozen and bool(prompts.instruction)
        is_first = all((each.side, each.part) != _INSTRUCTION_TURN for each in prompts.history)
        return is_ours and is_first and work.progress.turn == _INSTRUCTION_TURN

    def hard_cases(self, work: Workspace) -> list[tuple[Case, dict[str, str]]]:
        if work.progress.turn[0] == "discriminator":
            return super().hard_cases(work)
        wrong = [case for case in self.cases(work) if not case.is_real][:MOST_HARD_CASES]
        return [(case, {"right answer": work.run.examples[case.example].answer_text}) for case in wrong]

    def check_instruction(self, work: Workspace, text: str, original: str) -> None:
        seen = {*work.progress.batch, *work.progress.shown}
        texts = texts_of(work.run.examples[index] for index in sorted(seen))
        if fault := Quotes(texts, [original, *work.run.kept]).fault(text):
            raise MalformedError(fault)

    def rewrite(self, draft: Draft, old: Demonstration) -> Demonstration:
        return draft.new_reasoning(old)

    def try_out(self, work: Workspace, candidate: PromptCandidate) -> bool:
        progress = work.progress
        if candidate.stage == "scoring" and beats_chance(progress.real_ratings, progress.fake_ratings):
            work.answers(progress.with_candidate(), self._screening_examples(work))
            return False
        race.run_stage(work, candidate)
        return candidate.stage == "racing"

    def assess(self, work: Workspace, candidate: PromptCandidate) -> Ruling:
        if candidate.proposal.side == "discriminator":
            return super().assess(work, candidate)
        if candidate.stage == "raced":
            return Ruling("kept" if race.has_won(candidate) else "dropped", race.tally(candidate))
        screened = self.screen(work, candidate, self._screening_examples(work))
        is_out = screened.result == "dropped" and candidate.proposal.loss is not None
        return screened if is_out else Ruling("racing", screened.reason)

    def studied_strategy(self, scores: Mapping[Strategy, list[float]]) -> Strategy:
        """Several paths cost several times the tokens, so each step up needs evidence."""

        def beats(one: Strategy, other: Strategy, level: float) -> bool:
            return (
                paired_gain([a - b for a, b in zip(scores[one], scores[other], strict=True)]).p_value < level
            )

        verified: Strategy = (
            "best_of_n" if sum(scores["best_of_n"]) > sum(scores["weighted_vote"]) else "weighted_vote"
        )
        if beats(verified, "vote", _VERIFIER_EVIDENCE) and beats(verified, "single", _VERIFIER_EVIDENCE):
            return verified
        return "vote" if beats("vote", "single", ALPHA) else "single"

    def _screening_examples(self, work: Workspace) -> list[int]:
        """Those of this round's cases that the incumbent got wrong, and that are in no demonstration."""
        used = {shown.source for shown in work.progress.with_candidate().generator.demonstrations}
        return [case.example for case in self.cases(work) if not case.is_real and case.example not in used]
