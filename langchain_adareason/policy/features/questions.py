"""Questions as a policy sees them: an embedding, and the kind of answer that they take."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

KINDS = ("number", "choice", "yes_no", "label", "text", "unknown")
"""Saved policies hold arrays in this order. A kind of answer that is added later counts as unknown."""
_MOST_REMEMBERED = 2000
_SAME_QUESTION = 1e-5


@dataclass(frozen=True, slots=True)
class Questions:
    """A batch of questions."""

    embeddings: Floats
    kinds: Ints
    """Indices into `KINDS`."""

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: "list[int] | slice") -> "Questions":
        return Questions(self.embeddings[rows], self.kinds[rows])

    def __add__(self, other: "Questions") -> "Questions":
        return Questions(
            np.vstack([self.embeddings, other.embeddings]), np.concatenate([self.kinds, other.kinds])
        )

    @property
    def directions(self) -> Floats:
        return unit_rows(self.embeddings)

    def among(self, others: "Questions") -> NDArray[np.bool_]:
        """Which of these questions are also in `others`."""
        return np.asarray((self.directions @ others.directions.T).max(axis=1) > 1 - _SAME_QUESTION)


@dataclass(frozen=True, slots=True)
class Projection:
    """Turns a question into a few features: 1, its kind, and its main directions of meaning."""

    centre: Floats
    kind_centre: Floats
    kind_basis: Floats
    basis: Floats
    overlap: Floats
    """What of each direction the kind already tells."""
    known: Floats
    """The training questions' directions."""
    nearness: Floats
    """The least cosine with some training question at which a question counts as familiar."""

    @classmethod
    def fit(cls, questions: Questions, dimensions: int) -> Self:
        """Scaled so that the kinds, and the directions, each have a mean square of 1 in all."""
        directions = questions.directions
        one_hot = np.eye(len(KINDS))[questions.kinds]
        kind_basis = _main_directions(one_hot - one_hot.mean(axis=0), len(KINDS))
        kinds = (one_hot - one_hot.mean(axis=0)) @ kind_basis
        centred = directions - directions.mean(axis=0)
        explained = np.linalg.pinv(kinds) @ centred
        basis = _main_directions(centred - kinds @ explained, dimensions)
        known = directions[-_MOST_REMEMBERED:]
        return cls(
            centre=directions.mean(axis=0),
            kind_centre=one_hot.mean(axis=0),
            kind_basis=kind_basis,
            basis=basis,
            overlap=explained @ basis,
            known=known,
            nearness=np.array([_least_nearness(known)]),
        )

    def features(self, questions: Questions) -> Floats:
        kinds = (np.eye(len(KINDS))[questions.kinds] - self.kind_centre) @ self.kind_basis
        meaning = (questions.directions - self.centre) @ self.basis - kinds @ self.overlap
        return np.hstack([np.ones((len(questions), 1)), kinds, meaning])

    def is_familiar(self, questions: Questions) -> NDArray[np.bool_]:
        return np.asarray((questions.directions @ self.known.T).max(axis=1) >= self.nearness[0])


def unit_rows(vectors: Floats) -> Floats:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def _main_directions(centred: Floats, most: int) -> Floats:
    _, spread, directions = np.linalg.svd(centred, full_matrices=False)
    kept = min(most, int((spread > 1e-6).sum()))  # noqa: PLR2004
    total = np.sqrt((spread[:kept] ** 2).sum() / len(centred)) or 1.0
    return np.ascontiguousarray(directions[:kept].T / total)


def _least_nearness(known: Floats) -> float:
    """Well below how near training questions are to their nearest neighbours, on this embedder's scale."""
    if len(known) < 3:  # noqa: PLR2004
        return -1.0
    distances = 1 - known @ known.T
    np.fill_diagonal(distances, np.nan)
    lonely = float(np.quantile(np.nanmin(distances, axis=1), 0.95))
    return 1 - max(1.15 * lonely, (lonely + float(np.nanmean(distances))) / 2, _SAME_QUESTION)
