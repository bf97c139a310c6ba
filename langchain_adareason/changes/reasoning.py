"""Asking for step-by-step reasoning, or for less of it where the token limit cuts it off."""

from collections.abc import Iterator
from statistics import fmean

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.models.introspect import reply_limit
from langchain_adareason.policy.portable import has_place_for_messages
from langchain_adareason.policy.recipe import BRIEFLY, Recipe
from langchain_adareason.tasks.rewards.base import RIGHT

_STEPS = "Work it out step by step."
_ENDING = ' Then end your reply with "Answer:" followed by your final answer.'
_ROOM_TO_REASON = 128


class Reasoning(Kind):
    """It changes what the program returns, so a label gets it only where the user asks."""

    name = "reasoning"

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        is_wanted = self.bank.needs_working_out or self.is_asked_for
        is_wanted &= not (self.is_portable and has_place_for_messages(self.layout))
        has_room = not 0 < reply_limit(self.setup.model) < _ROOM_TO_REASON
        if recipe.reasoning or not (is_wanted and has_room and self.layout.is_english):
            return
        # Examples with bare answers would teach the model to skip it.
        bare, site = recipe.without_examples(), self.site
        cut_off = fmean(each.was_cut_off and each.score < RIGHT for each in self.bank.first_outcomes)
        if site.is_wordy and cut_off >= priors.OFTEN:
            request = BRIEFLY + _ENDING * site.reads_reasoning
            yield Candidate(bare.but(reasoning=request), "in brief steps", priors.BRIEF_STEPS)
        # After a prompt that reasons, a terse one mostly just picks out the answer.
        may_gain = not site.is_wordy and (self.is_asked_for or not self.bank.has_a_wordy_site)
        if may_gain and site.reads_reasoning:
            yield Candidate(bare.but(reasoning=_STEPS + _ENDING), "step by step", priors.STEP_BY_STEP)
