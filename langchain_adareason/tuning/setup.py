"""What follows from the options of `tune`, before any call."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

from langchain_core.embeddings import Embeddings

from langchain_adareason.errors import UsageError, check_keywords
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.policy.features.embedding import default_embeddings
from langchain_adareason.policy.policy import check_cost_weight
from langchain_adareason.runs.options import JudgedOptions
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.privacy import Redact
from langchain_adareason.tasks.splits import Examples
from langchain_adareason.tuning.routes.options import RouteOptions

Changeable = Literal["examples", "prompt", "reasoning", "model"]

MOST_EXAMPLES = 10_000
_PRICE_OF_DOUBLING = 0.015


class TuningOptions(JudgedOptions, total=False):
    """The keyword arguments of `tune`, `atune` and `estimate_tuning`."""

    change: Changeable | Collection[Changeable] | None
    """What may be changed. By default, all that applies."""
    proposer: AnyRunnable | None
    """A stronger model, to write the rules. By default the model itself."""
    embeddings: Embeddings | None
    """Finds the nearest examples. all-MiniLM-L6-v2 by default."""
    cost_weight: float | None
    """The accuracy, from 0 to 1, that the cost of one untouched call is worth. See `TuningSetup.price`."""
    models: Mapping[str, AnyRunnable] | None
    """Other models that may answer, by the names that the policy will know them by."""
    max_loss: float | None
    """The accuracy, from 0 to 1, that you expect at most to give up for a smaller bill. By default none."""
    unlabelled: Iterable[str | Example | dict[str, Any]] | None
    """Questions without answers, such as from logs. With these, `examples` may be empty."""


@dataclass(frozen=True, slots=True)
class TuningSetup:
    """The arguments of `tune`, checked and with their defaults filled in."""

    model: AnyRunnable
    proposer: AnyRunnable
    options: TuningOptions
    task: Task
    change: frozenset[str]
    embeddings: Embeddings
    preview: Preview
    routes: RouteOptions

    @classmethod
    def of(cls, model: AnyRunnable, examples: Examples, options: TuningOptions) -> Self:
        """Check everything that can be checked without a call."""
        check_keywords(options, TuningOptions)
        check_cost_weight(options.get("cost_weight") or 0)
        change, embeddings = _change(options.get("change")), options.get("embeddings")
        if embeddings is not None and not hasattr(embeddings, "embed_documents"):
            raise UsageError(f"`embeddings` must be a LangChain Embeddings, not {type(embeddings).__name__}.")
        routes = RouteOptions.of(examples, options, change)
        program = Program.around(model, options.get("program"), options.get("inputs"), models=routes.models)
        require_chat_model(proposer := options.get("proposer") or model, "proposer")
        task = routes.task(program, options)
        if len(task.training) > MOST_EXAMPLES:
            note = f"{MOST_EXAMPLES:,} of the {len(task.training):,} examples are used."
            task = replace(task, training=task.training[:MOST_EXAMPLES], notes=[*task.notes, note])
        embeddings = embeddings or default_embeddings(example.text for example in task.examples)
        return cls(model, proposer, options, task, routes.change, embeddings, Preview.of(task), routes)

    @property
    def redact(self) -> Redact:
        return self.options.get("redact", True)

    @property
    def identities(self) -> list[dict[str, Any]]:
        """What the run is, whatever the order of its examples."""
        identity = {
            "optimiser": "tune",
            "model": model_identity(self.model),
            "proposer": model_identity(self.proposer),
            "seed": self.task.options["seed"],
            **self.task.stated_identity,
            "reward": self.task.reward.name,
            "budget": self.task.budget_identity,
            "change": [sorted(self.change), self.options.get("change") is None],
            "cost_weight": self.options.get("cost_weight"),
            **self.routes.identity,
        }
        return [identity]

    def price(self, cost: Spend, untouched: Spend) -> float:
        """The accuracy that a call of this `cost` must earn over the `untouched` one.

        By default, doubling the bill must earn a point and a half, and a saving buys no loss.
        """
        ratio, weight = cost.share_of(untouched), self.options.get("cost_weight")
        return _PRICE_OF_DOUBLING * math.log2(max(1, ratio)) if weight is None else weight * (ratio - 1)


def _change(given: Any) -> frozenset[str]:
    known = get_args(Changeable)
    names = (
        known if given is None else given if isinstance(given, list | tuple | set | frozenset) else [given]
    )
    if not names or any(name not in known for name in names):
        raise UsageError(f"`change` takes any of {', '.join(map(repr, known))}, not {given!r:.80}.")
    return frozenset(names)
