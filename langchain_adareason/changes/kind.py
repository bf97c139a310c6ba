"""A kind of change: what the proposer asks for candidates. See docs/architecture.md."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from langchain_adareason.changes.priors import Prior
from langchain_adareason.changes.proposer import FailedCase, Proposer
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.graph.setup import Setup
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.recipe import Recipe


@dataclass(frozen=True, slots=True)
class Candidate:
    """One site's recipe with one change."""

    recipe: Recipe
    description: str
    prior: Prior = field(default_factory=Prior)
    is_general: bool = False
    """Of a written change: whether it may also mend failures unlike those that it was written for."""
    rows: Sequence[int] | None = None
    """The only rows whose outcome it changes, where that is known. Such a change is tried first."""


class Kind:
    """One kind of change at one site. It overrides those of the four methods that it has a use for."""

    name: ClassVar[str]
    """As `change=` has it."""
    label: ClassVar[str] = ""
    """As the report has it, if that is not its name."""

    def __init__(self, setup: Setup, bank: ExampleBank) -> None:
        self.setup = setup
        self.bank = bank
        self.site = bank.site
        self.layout = bank.site.layout
        self.proposer = Proposer(setup, bank)

    @property
    def is_asked_for(self) -> bool:
        """Whether `change` names it. Otherwise it is tried as one of all."""
        return self.setup.options.get("change") is not None

    @property
    def is_portable(self) -> bool:
        """Whether the run may only find what a plain prompt can hold."""
        return self.layout.portable is not None

    @property
    def can_write(self) -> bool:
        """Whether `write` has anything to change at this site."""
        return False

    def opening(self, recipe: Recipe, accuracy: float) -> Recipe:  # noqa: ARG002
        """`recipe`, with any change that is likely enough to make untried. `accuracy` is the untouched call's."""
        return recipe

    def watch(self, policy: Policy) -> None:
        """Ready the trials of the opening `policy`, and of all later ones, to record what `candidates` needs."""

    def candidates(self, recipe: Recipe) -> Iterable[Candidate]:  # noqa: ARG002
        """The changes to `recipe` that cost no call to think of."""
        return ()

    def write(self, recipe: Recipe, failures: Sequence[FailedCase]) -> Candidate | None:  # noqa: ARG002
        """A change that the proposer's model writes for a few failures of one kind."""
        return None
