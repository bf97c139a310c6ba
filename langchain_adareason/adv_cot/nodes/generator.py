"""The generator answers: a round's batch, or the same questions under a candidate, or a race."""

from langchain_adareason.adv_cot.cases import generated, round_cases
from langchain_adareason.adv_cot.loss import beats_chance
from langchain_adareason.adv_cot.prompts import Demonstration
from langchain_adareason.adv_cot.state import Candidate, Progress
from langchain_adareason.adv_cot.workspace import Workspace
from langchain_adareason.evaluation.statistics import paired_gain
from langchain_adareason.tasks.rewards.base import RIGHT

_RACE_STAGE = 8
_USUAL_RACE = 24
_LONGEST_RACE = 48
_CLEAR_WIN = 0.05
_LIKELY_WIN = 0.2
_UNSCREENED_WIN = 0.1


def generator(work: Workspace) -> None:
    """Without a candidate, start a round."""
    progress, candidate = work.progress, work.progress.candidate
    progress.next = "discriminator"
    if candidate is None:
        _start_round(work)
    elif work.settings.as_published:
        work.generate(progress.with_candidate(), progress.batch)
    elif candidate.stage == "scoring" and is_screening(progress):
        work.generate(progress.with_candidate(), screening_examples(work))
    else:
        _race(work, candidate)


def is_screening(progress: Progress) -> bool:
    """J screens candidates only while the discriminator beats chance."""
    return beats_chance(progress.real_ratings, progress.fake_ratings)


def screening_examples(work: Workspace) -> list[int]:
    """Those of this round's cases that the incumbent got wrong, and that are in no demonstration."""
    used = {shown.source for shown in work.progress.with_candidate().generator.demonstrations}
    return [
        case.example
        for case in round_cases(work, work.progress.prompts)
        if not case.is_real and case.example not in used
    ]


def has_won(candidate: Candidate) -> bool:
    """Whether a finished race makes a gain likely. The verdict, on other examples, has the last word."""
    return bool(candidate.differences) and paired_gain(candidate.differences).p_value < _needed(candidate)


def _needed(candidate: Candidate) -> float:
    """The p-value to beat. A model that cannot judge answers seldom writes good prompts, so it must show more."""
    return _UNSCREENED_WIN if candidate.proposal.loss is None else _LIKELY_WIN


def _start_round(work: Workspace) -> None:
    progress, settings = work.progress, work.settings
    if settings.as_published and progress.round == 0 and settings.demonstration_count:
        _seed_demonstrations(work)
    batch = _take(work, settings.examples_per_round)
    outcomes = work.generate(progress.prompts, batch)
    progress.batch, progress.round, progress.is_scored = batch, progress.round + 1, False
    progress.calls_per_episode = max(1.0, sum(o.spend.calls for o in outcomes) / max(len(outcomes), 1))


def _seed_demonstrations(work: Workspace) -> None:
    """The paper starts from given demonstrations. Here they are rationales, or the model's own right answers."""
    progress, count = work.progress, work.settings.demonstration_count
    examples = work.run.examples
    sources = _take(work, min(count, len(work.run.learning_examples) // 2))
    shown = [
        Demonstration(
            input=case.question,
            output=case.answer
            if outcome.score >= RIGHT and not examples[case.example].rationale
            else examples[case.example].worked_answer,
            source=case.example,
        )
        for case, outcome in generated(work, progress.prompts, sources)
    ]
    seeded = progress.prompts.generator.model_copy(update={"demonstrations": shown})
    progress.prompts = progress.prompts.model_copy(update={"generator": seeded})


def _unused(work: Workspace, barred: set[int]) -> list[int]:
    """Training examples from the cursor on, round again, less any that a demonstration shows."""
    progress, count = work.progress, len(work.run.learning_examples)
    sides = (progress.prompts.generator, progress.with_candidate().generator, progress.prompts.discriminator)
    used = {shown.source for side in sides for shown in side.demonstrations}
    return [
        index for step in range(count) if (index := (progress.cursor + step) % count) not in used | barred
    ]


def _take(work: Workspace, count: int) -> list[int]:
    taken = _unused(work, set())[:count]
    if taken:
        work.progress.cursor = taken[-1] + 1
    return taken


def _race(work: Workspace, candidate: Candidate) -> None:
    """One stage against the incumbent, on examples that had no part in making the candidate."""
    progress = work.progress
    fresh = _unused(work, {*progress.batch, *progress.shown})[:_LONGEST_RACE]
    stage = fresh[candidate.raced : candidate.raced + _RACE_STAGE]
    sides = (progress.prompts, progress.with_candidate())
    outcomes = work.runner.run_once_each([work.episode(side, index) for index in stage for side in sides])
    pairs = zip(outcomes[::2], outcomes[1::2], strict=True)
    candidate.differences += [
        new.score - old.score for old, new in pairs if "failed" not in {old.status, new.status}
    ]
    candidate.raced += len(stage)
    is_open = _is_open(candidate, progress.prompts.instruction) and candidate.raced < len(fresh)
    candidate.stage = "racing" if is_open else "raced"
    if candidate.stage == "racing":
        progress.next = "generator"


def _is_open(candidate: Candidate, incumbent: str) -> bool:
    """Past the usual length, only a likely winner that has not yet shown enough races on."""
    lead = sum(candidate.differences)
    # An early tie says little, and an instruction that would also save tokens is worth a longer look.
    is_shorter = len(candidate.prompt.instruction) < len(incumbent)
    if not candidate.differences or lead < 0 or (lead == 0 and not is_shorter):
        return False
    doubt = paired_gain(candidate.differences).p_value
    if candidate.raced < _USUAL_RACE:
        return doubt >= _CLEAR_WIN
    return _needed(candidate) <= doubt < _LIKELY_WIN
