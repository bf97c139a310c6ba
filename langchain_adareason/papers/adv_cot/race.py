"""A candidate against the incumbent, on examples that had no part in making it."""

from langchain_adareason.papers.adv_cot.state import PromptCandidate
from langchain_adareason.papers.adv_cot.workspace import Workspace
from langchain_adareason.runs.statistics import paired_gain

_STAGE = 8
_USUAL_RACE = 24
_LONGEST_RACE = 48
_CLEAR_WIN = 0.05
_LIKELY_WIN = 0.2
_UNSCREENED_WIN = 0.1


def run_stage(work: Workspace, candidate: PromptCandidate) -> None:
    """Race on a few more examples."""
    progress = work.progress
    fresh = work.unused({*progress.batch, *progress.shown})[:_LONGEST_RACE]
    stage = fresh[candidate.raced : candidate.raced + _STAGE]
    sides = (progress.prompts, progress.with_candidate())
    outcomes = work.session.play([work.trial(side, index) for index in stage for side in sides])
    pairs = zip(outcomes[::2], outcomes[1::2], strict=True)
    candidate.differences += [
        new.score - old.score for old, new in pairs if "failed" not in {old.status, new.status}
    ]
    candidate.raced += len(stage)
    is_open = _is_open(candidate, progress.prompts.instruction) and candidate.raced < len(fresh)
    candidate.stage = "racing" if is_open else "raced"


def has_won(candidate: PromptCandidate) -> bool:
    """Whether a finished race makes a gain likely. The verdict, on other examples, has the last word."""
    return bool(candidate.differences) and paired_gain(candidate.differences).p_value < _needed(candidate)


def tally(candidate: PromptCandidate) -> str:
    """The race so far, in words."""
    wins, losses = sum(d > 0 for d in candidate.differences), sum(d < 0 for d in candidate.differences)
    return f"won {wins} and lost {losses} of {len(candidate.differences)} fresh examples"


def _needed(candidate: PromptCandidate) -> float:
    """The p-value to beat. A model that cannot judge answers seldom writes good prompts, so it must show more."""
    return _UNSCREENED_WIN if candidate.proposal.loss is None else _LIKELY_WIN


def _is_open(candidate: PromptCandidate, incumbent: str) -> bool:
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
