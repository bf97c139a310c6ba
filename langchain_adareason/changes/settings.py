"""The call's temperature and reasoning effort, which AdaReasoner's paper learns."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.changes.priors import Prior
from langchain_adareason.models.introspect import effort_levels, model_identity, not_applied
from langchain_adareason.models.structure import client_of
from langchain_adareason.policy.recipe import Recipe

_WARM = 0.7


class ModelSettings(Kind):
    """Only values that differ from the model's own, and that it is not known to refuse, are tried."""

    name = "settings"

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        now = model_identity(self.setup.model) | recipe.edit.settings
        for name, value, prior in self._offered:
            if now.get(name) != value:
                yield Candidate(recipe.with_edit(settings={name: value}), f"{name}={value}", prior)

    @cached_property
    def _offered(self) -> list[tuple[str, Any, Prior]]:
        model = self.setup.model
        found: list[tuple[str, Any, Prior]] = [("temperature", 0.0, priors.COOLER)]
        # Sampling adds mistakes to a single reply more often than it removes them.
        if self.is_asked_for and model_identity(model).get("temperature") == 0:
            found.append(("temperature", _WARM, priors.COOLER))
        found += [("reasoning_effort", level, priors.OTHER_EFFORT) for level in reversed(self._efforts)]
        return [(name, value, prior) for name, value, prior in found if not not_applied(model, {name: value})]

    @property
    def _efforts(self) -> list[str]:
        """Those in the model's profile, or else the usual ones, where its client is known to take one."""
        model = self.setup.model
        client = client_of(model)
        may_take = self.is_asked_for and hasattr(client, "reasoning_effort") and not client.profile
        takes_one = may_take or "reasoning_effort" in model_identity(model)
        return effort_levels(model) or ["low", "medium", "high"] * takes_one
