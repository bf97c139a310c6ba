"""Which route a question takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langchain_adareason.policy.features.pool import Vectors
from langchain_adareason.prompting.route import Route


@dataclass(frozen=True, eq=False)
class Router:
    """One route for all questions, or several and the means to choose."""

    routes: tuple[Route, ...]
    weights: NDArray[np.floating] | None = None
    """A row for each route, over `features`. The route that scores lowest is taken."""

    @property
    def models(self) -> set[str]:
        return {arm.model for route in self.routes for arm in route.arms if arm.model}

    @property
    def identity(self) -> object:
        return [self.routes, self.weights is not None and self.weights.round(6).tolist()]

    def name(self, *, is_edited: bool = False) -> str:
        names = [route.name(is_edited=is_edited) for route in self.routes]
        return names[0] if len(names) == 1 else f"by kind of question: {' | '.join(names)}"

    def choose(self, message: str, direction: Vectors) -> Route:
        if self.weights is None:
            return self.routes[0]
        return self.routes[int((self.weights @ features([message], direction[None])[0]).argmin())]


def features(messages: Sequence[str], directions: Vectors) -> Vectors:
    """Each question's direction, the logarithm of its message's length, and a constant."""
    lengths = np.log1p([len(message) for message in messages])
    return np.column_stack([directions, lengths, np.ones(len(messages))]).astype(np.float32)
