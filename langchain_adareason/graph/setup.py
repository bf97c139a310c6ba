"""What follows from a preset's arguments, before any call."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from langchain_core.embeddings import Embeddings

from langchain_adareason.errors import UsageError
from langchain_adareason.graph.embedder import with_embedder
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.introspect import model_identity, model_label
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.about import About
from langchain_adareason.policy.features.embedding import (
    MINILM,
    NoEmbeddings,
    default_embeddings,
    embedder_name,
)
from langchain_adareason.policy.policy import Policy, checked_policy
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.template import BARE
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.metrics import Metric
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Trial
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.privacy import Redact
from langchain_adareason.tasks.splits import Examples

_PRICE_OF_DOUBLING = 0.015


@dataclass(frozen=True, kw_only=True)
class Setup(ABC):
    """A preset's arguments, checked and with their defaults filled in."""

    max_p_value: ClassVar[float] = 0.5
    """Of a gain, less its price, that is handed back. At a half, being ahead is enough."""
    embeds: ClassVar[bool] = True

    model: AnyRunnable
    options: Mapping[str, Any]
    task: Task
    preview: Preview
    embeddings: Embeddings = NoEmbeddings()  # noqa: RUF009
    metric: Metric | None = None

    @classmethod
    @abstractmethod
    def of(cls, model: Any, examples: Examples, options: Any) -> Self:
        """Check everything that can be checked without a call."""

    @property
    @abstractmethod
    def identities(self) -> list[dict[str, Any]]:
        """Ways to say what the run is. A journal knows it again by any of them."""

    @property
    def baseline_trials(self) -> Sequence[Trial]:
        """Those by which to check a run that did not record its edits."""
        return ()

    @property
    def proposer(self) -> AnyRunnable:
        return self.options.get("proposer") or self.model

    @property
    def redact(self) -> Redact:
        redact: Redact = self.options.get("redact", True)
        return redact

    @property
    def further_questions(self) -> dict[str, list[str | None]]:
        """Those that a run holds besides its task's, in the same form, so that they can be erased too."""
        sites = start.sites if (start := self.options.get("start_from")) else ()
        return {each.reference: [each.question, each.name] for site in sites for each in site.stored}

    @property
    def guards_labels(self) -> bool:
        """Unless the user has said that only accuracy counts, or only a function of their own."""
        metric = self.options.get("metric")
        return not callable(metric) and metric != "accuracy"

    @cached_property
    def about(self) -> About:
        """For the policies that the run makes."""
        return About.of(model_label(self.model), self.embeddings, self.redact)

    def identity(self, name: str, **own: Any) -> dict[str, Any]:
        """What names any preset's run, with its `own` settings."""
        task = self.task
        shared = {
            "model": model_identity(self.model),
            "seed": task.options["seed"],
            "budget": task.budget_identity,
        }
        return {"optimiser": name, **shared, **task.identity, **own}

    def price(self, cost: Spend, untouched: Spend) -> float:
        """The accuracy that a call of this `cost` must earn over the `untouched` one.

        By default, doubling the bill must earn a point and a half, and a saving buys no loss.
        """
        ratio, weight = cost.share_of(untouched), self.options.get("cost_weight")
        return _PRICE_OF_DOUBLING * math.log2(max(1, ratio)) if weight is None else weight * (ratio - 1)

    def as_in(self, journal: Journal, thread: str) -> tuple[Self, list[dict[str, Any]]]:
        """With the defaults that an earlier run in `journal` had, and its identities there."""
        if not self.embeds:
            return self, self.identities
        identities, embeddings = with_embedder(self.identities, self.embeddings, self.task, journal, thread)
        return replace(self, embeddings=embeddings), identities


def checked_start(options: Mapping[str, Any]) -> Policy | None:
    """The option `start_from`."""
    if options.get("start_from") is None:
        return None
    start = checked_policy(options["start_from"], "start_from")
    if start.models or options.get("models") or options.get("max_loss") is not None:
        raise UsageError("`start_from` does not go with a choice among models. Tune without it.")
    if start.about.redaction == "function" and not callable(options.get("redact")):
        raise UsageError("`start_from` was made with a `redact` function. Give the same one.")
    return start


def base_of(start: Policy) -> Policy | None:
    """All of a policy that a run does not learn anew. A single action counts as part of the recipe."""
    chooser = start.chooser
    fixed = chooser.space.baseline_action.edit() if chooser and chooser.space.size == 1 else Edit()
    edit = {} if (fixed.question, fixed.settings, fixed.procedure) == (BARE, {}, None) else dict(fixed)
    sites = (replace(each, recipe=each.recipe.with_edit(**edit), chooser=None) for each in start.sites)
    base = start.but(sites, tradeoff=None)
    return base if base.is_edited else None


def embeddings_for(
    options: Mapping[str, Any], examples: Iterable[Example], english: str = MINILM
) -> Embeddings:
    """The option `embeddings`, or that of `start_from`, or the built-in embedder that can read these examples."""
    start, given = options.get("start_from"), options.get("embeddings")
    if given is not None and not hasattr(given, "embed_documents"):
        raise UsageError(
            f"`embeddings` must be a LangChain Embeddings, not {type(given).__name__}. "
            "Make one with init_embeddings(name), or leave it out."
        )
    if start is None or not start.needs_embeddings:
        return given or default_embeddings((example.text for example in examples), english)
    embeddings: Embeddings = given or start.embeddings
    if start.about.embedder != embedder_name(embeddings):
        raise UsageError(f"`start_from` was trained with the embedder {start.about.embedder}; use that one.")
    return embeddings


def other_prompt() -> UsageError:
    """For a `start_from` that knows none of the program's requests."""
    return UsageError(
        "`start_from` was made for another prompt than the one that this program sends. "
        "Give the `program` (--program) that it was made with."
    )
