"""Asking for step-by-step reasoning."""

from collections.abc import Iterator

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.models.introspect import reply_limit
from langchain_adareason.policy.portable import has_place_for_messages
from langchain_adareason.policy.recipe import Recipe

_REQUEST = 'Work it out step by step. Then end your reply with "Answer:" followed by your final answer.'
_ROOM_TO_REASON = 128


class Reasoning(Kind):
    """It changes what the program returns, so a label gets it only where the user asks."""

    name = "reasoning"

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        is_wanted = self.bank.needs_working_out or self.is_asked_for
        has_room = not 0 < reply_limit(self.setup.model) < _ROOM_TO_REASON
        would_be_new = self.site.reads_reasoning and not (self.site.is_wordy or recipe.reasoning)
        is_wanted &= not (self.is_portable and has_place_for_messages(self.layout))
        if is_wanted and has_room and would_be_new and self.layout.is_english:
            # Examples with bare answers would teach the model to skip it.
            yield Candidate(
                recipe.without_examples().but(reasoning=_REQUEST), "step by step", priors.STEP_BY_STEP
            )
