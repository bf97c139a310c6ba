"""Asking for step-by-step reasoning."""

from collections.abc import Iterator
from statistics import fmean

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.models.introspect import reply_limit
from langchain_adareason.policy.portable import has_place_for_messages
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.tasks.rewards.base import RIGHT

_ENDING = 'Then end your reply with "Answer:" followed by your final answer.'
_STEPS = f"Work it out step by step. {_ENDING}"
_BRIEF_STEPS = f"Work it out in a few short lines, without repeating the question. {_ENDING}"
_ROOM_TO_REASON = 128


class Reasoning(Kind):
    """It changes what the program returns, so a label gets it only where the user asks."""

    name = "reasoning"

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        is_wanted = self.bank.needs_working_out or self.is_asked_for
        has_room = not 0 < reply_limit(self.setup.model) < _ROOM_TO_REASON
        is_wanted &= not (self.is_portable and has_place_for_messages(self.layout))
        is_possible = has_room and self.site.reads_reasoning and self.layout.is_english
        if recipe.reasoning or not (is_wanted and is_possible):
            return
        # Examples with bare answers would teach the model to skip it.
        bare = recipe.without_examples()
        cut_off = fmean(each.was_cut_off and each.score < RIGHT for each in self.bank.first_outcomes)
        if not self.site.is_wordy:
            yield Candidate(bare.but(reasoning=_STEPS), "step by step", priors.STEP_BY_STEP)
        elif cut_off >= priors.OFTEN:
            yield Candidate(bare.but(reasoning=_BRIEF_STEPS), "brief steps", priors.BRIEF_STEPS)
