"""What follows from the options of `tune`, before any call."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from langchain_core.embeddings import Embeddings

from langchain_adareason.changes import KINDS
from langchain_adareason.changes.kind import Kind
from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError, check_keywords
from langchain_adareason.graph.setup import Setup, checked_embeddings
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.policy.about import check_cost_weight
from langchain_adareason.runs.identity import value_digest
from langchain_adareason.runs.metrics import Metric, MetricLike
from langchain_adareason.runs.options import JudgedOptions
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.groups import together
from langchain_adareason.tasks.splits import Examples, question_key
from langchain_adareason.tuning.routes.options import RouteOptions

CHANGEABLE = (*(kind.name for kind in KINDS), "model")
MOST_EXAMPLES = 10_000
_NAMED_IN_IDENTITY = {"examples", "prompt", "reasoning", "model"}
"""Of the default kinds. More may be added, and a stored run must still be found."""


class TuningOptions(JudgedOptions, total=False):
    """The keyword arguments of `tune`, `atune` and `estimate_tuning`."""

    change: str | Collection[str | type[Kind]] | None
    """Any of "examples", "prompt", "descriptions", "reasoning", "settings" and "model". By default, all that apply."""
    proposer: AnyRunnable | None
    """A stronger model, to write the rules. By default the model itself."""
    embeddings: Embeddings | None
    """Finds the nearest examples. all-MiniLM-L6-v2 by default."""
    cost_weight: float | None
    """The accuracy, from 0 to 1, that the cost of one untouched call is worth. See `Setup.price`."""
    metric: MetricLike | None
    """What the search and the verdict count: "accuracy", "macro_f1", "kappa", or a function of (outputs, examples)."""
    must_keep: Collection[str] | None
    """The ids of examples. A policy that gets one wrong, where your call gets it right, is not handed back."""
    models: Mapping[str, AnyRunnable] | None
    """Other models that may answer, by the names that the policy will know them by."""
    max_loss: float | None
    """The accuracy, from 0 to 1, that you expect at most to give up for a smaller bill. By default none."""
    unlabelled: Iterable[str | Example | dict[str, Any]] | None
    """Questions without answers, such as from logs. With these, `examples` may be empty."""


@dataclass(frozen=True, kw_only=True)
class TuningSetup(Setup):
    """What `tune` may change."""

    max_p_value = 0.1

    kinds: list[type[Kind]]
    routes: RouteOptions
    must_keep: list[Example]

    @classmethod
    def of(cls, model: AnyRunnable, examples: Examples, options: TuningOptions) -> Self:
        check_keywords(options, TuningOptions)
        check_cost_weight(options.get("cost_weight") or 0)
        names, kinds = _change(options.get("change"))
        routes = RouteOptions.of(examples, options, names)
        program = Program.around(model, options.get("program"), options.get("inputs"), models=routes.models)
        require_chat_model(options.get("proposer") or model, "proposer")
        task = routes.task(program, options)
        must_keep = _must_keep(options.get("must_keep"), task)
        # They are scored first, since they have a say in every later change.
        first = set(map(id, must_keep))
        task = replace(task, training=together(sorted(task.training, key=lambda each: id(each) not in first)))
        if len(task.training) > MOST_EXAMPLES:
            note = f"{MOST_EXAMPLES:,} of the {len(task.training):,} examples are used."
            task = replace(task, training=task.training[:MOST_EXAMPLES], notes=[*task.notes, note])
        return cls(
            model=model,
            options=options,
            task=task,
            embeddings=checked_embeddings(options.get("embeddings"), task.examples),
            preview=Preview.of(task),
            kinds=[kind for kind in kinds if kind.name in routes.change],
            routes=routes,
            must_keep=must_keep,
            metric=Metric.of(options.get("metric"), task.training if routes.labelled else []),
        )

    @property
    def change(self) -> frozenset[str]:
        return self.routes.change

    @property
    def identities(self) -> list[dict[str, Any]]:
        """Whatever the order of its examples."""
        is_default = self.options.get("change") is None
        own: dict[str, Any] = {
            "proposer": model_identity(self.proposer),
            "change": [sorted(self.change & _NAMED_IN_IDENTITY if is_default else self.change), is_default],
            "cost_weight": self.options.get("cost_weight"),
        }
        if metric := self.options.get("metric"):
            own["metric"] = value_digest(metric)
        if self.must_keep:
            own["must_keep"] = sorted(map(digest, self.must_keep))
        return [self.identity("tune", **own, **self.task.stated_identity, **self.routes.identity)]


def _must_keep(given: Any, task: Task) -> list[Example]:
    """The examples with these ids or, where one repeats a question, the one that was kept."""
    if given is not None and not isinstance(given, Iterable):
        raise UsageError(f'`must_keep` is a list of examples\' ids, such as ["row3"], not {given!r:.60}.')
    ids, key = (
        {given} if isinstance(given, str) else set(map(str, given or ())),
        question_key(task.program.inputs),
    )
    if not ids:
        return []
    wanted = {key(each) for part in task.given for each in part if each.id in ids}
    found = [each for each in [*task.training, *task.held_out] if key(each) in wanted]
    used = set(map(key, found))
    named = {each.id for part in task.given for each in part if each.id in ids and key(each) in used}
    if unknown := sorted(ids - named):
        raise UsageError(
            f"`must_keep` names {unknown[0]!r:.60}, and no example that is used has that id. "
            "Give ids as Example(id=...), or in a column `id`."
        )
    return found


def _change(given: Any) -> tuple[frozenset[str], list[type[Kind]]]:
    """The names of what may be changed, and every kind that is known, those given as a class too."""
    is_several = isinstance(given, list | tuple | set | frozenset)
    listed = CHANGEABLE if given is None else given if is_several else [given]
    own = [each for each in listed if isinstance(each, type) and issubclass(each, Kind) and each not in KINDS]
    if not listed or any(each not in (*CHANGEABLE, *own) for each in listed):
        raise UsageError(f"`change` takes any of {', '.join(map(repr, CHANGEABLE))}, not {given!r:.80}.")
    return frozenset(getattr(each, "name", each) for each in listed), [*KINDS, *own]
