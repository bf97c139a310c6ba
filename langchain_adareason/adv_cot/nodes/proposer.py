"""The proposer reads the hard cases and says what should change (section 4.2)."""

import contextlib

from langchain_adareason.adv_cot import wording
from langchain_adareason.adv_cot.cases import round_cases
from langchain_adareason.adv_cot.checks import MalformedError, whole_text
from langchain_adareason.adv_cot.judging import Judgement
from langchain_adareason.adv_cot.workspace import Case, Workspace
from langchain_adareason.models.messages import fenced

_MOST_CASES = 4
_CONFIDENT = 0.7
_LONGEST_FEEDBACK = 1000


def proposer(work: Workspace) -> None:
    """Write feedback for the turn under way. A reply that is cut off or empty gives none."""
    progress = work.progress
    side, part = progress.turn
    sections = {"Instruction": getattr(progress.prompts, side).instruction or "(none)"}
    hard = _hard_cases(work)
    for number, (case, judgement) in enumerate(hard, 1):
        sections |= {f"Case {number}, question": case.question, f"Case {number}, answer given": case.answer}
        if side == "discriminator":
            sections[f"Case {number}, truth"] = progress.prompts.options[0 if case.is_real else 1]
        elif not work.settings.as_published:
            sections[f"Case {number}, right answer"] = work.run.examples[case.example].answer
        if judgement and (side == "discriminator" or work.settings.as_published):
            sections[f"Case {number}, judgement"] = judgement.text
    reply = work.write("proposer", f"{fenced(sections)}\n\n{wording.PROPOSER[side, part]}")
    with contextlib.suppress(MalformedError):
        progress.feedback = whole_text(reply)[:_LONGEST_FEEDBACK]
    if side == "generator":
        progress.shown = sorted({*progress.shown, *(case.example for case, _ in hard)})
    progress.next = "modifier"


def _hard_cases(work: Workspace) -> list[tuple[Case, Judgement | None]]:
    """For the generator, its answers that were wrong or found out. For the discriminator, its misses."""
    progress = work.progress
    is_generator = progress.turn[0] == "generator"
    cases = [case for case in round_cases(work, progress.prompts) if not (is_generator and case.is_real)]
    if is_generator and not work.settings.as_published:
        return [(case, None) for case in cases[:_MOST_CASES]]

    def ease(judged: tuple[Case, Judgement | None]) -> float:
        case, judgement = judged
        if judgement is None:
            return 1.0 if is_generator else 0.0
        return judgement.probability if is_generator or case.is_real else 1 - judgement.probability

    ranked = sorted(zip(cases, work.judge(progress.prompts, cases), strict=True), key=ease)
    return [judged for judged in ranked if ease(judged) < _CONFIDENT][:_MOST_CASES] or ranked[:1]
