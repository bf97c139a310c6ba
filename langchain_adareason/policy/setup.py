"""What follows from the options of `train_policy`, before any call."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from langchain_core.embeddings import Embeddings

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError, check_keywords
from langchain_adareason.evaluation.identity import program_identity
from langchain_adareason.evaluation.probe import (
    FirstRequest,
    dry_requests,
    first_request,
    probe_program,
    require_tool_consent,
)
from langchain_adareason.evaluation.program import Inputs, infer_inputs
from langchain_adareason.evaluation.task import Examples, Task, budget_identity, checked_budget
from langchain_adareason.evaluation.verdict import DEFAULT_MARGIN, check_margin
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.policy.embedding import BERT, MINILM, LocalEmbeddings, embedder_name
from langchain_adareason.policy.learners.reinforce import Reinforce
from langchain_adareason.policy.options import DEFAULT_COST_WEIGHT, TrainingOptions
from langchain_adareason.policy.policy import check_cost_weight
from langchain_adareason.policy.selectors import NetworkSelector, Selector
from langchain_adareason.policy.space import ActionSpace
from langchain_adareason.tasks.example import Example

_PROBING_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Setup:
    """A training run's arguments, checked and with their defaults filled in."""

    model: AnyRunnable
    options: TrainingOptions
    task: Task
    budget: Budget
    space: ActionSpace
    reinforce: Reinforce | None
    embeddings: Embeddings
    probe: AnyRunnable
    inputs: Inputs
    earlier: Selector | None
    calls_ahead: bool
    """Whether the program calls another model before the one in training."""

    @property
    def seed(self) -> int:
        return self.options.get("seed", 0)

    @property
    def cost_weight(self) -> float:
        return self.options.get("cost_weight", DEFAULT_COST_WEIGHT)

    @property
    def margin(self) -> float:
        return self.options.get("margin", DEFAULT_MARGIN)

    @property
    def examples(self) -> list[Example]:
        return [*self.task.training, *self.task.held_out]

    def first_request(self, example: Example, gate: Gate) -> FirstRequest:
        request = first_request(self.probe, self.inputs(example), example, gate)
        require_tool_consent(self.probe, [request], allowed=self.options.get("allow_tools", False))
        return request

    @property
    def identity(self) -> dict[str, Any]:
        """What must stay the same for the run to be resumed."""
        return {
            "optimiser": "train_policy",
            "model": model_identity(self.model),
            "seed": self.seed,
            **self.task.identity,
            "budget": budget_identity(self.budget),
            "space": digest(self.space),
            "learner": asdict(self.reinforce) if self.reinforce else "bayesian",
            "embedder": embedder_name(self.embeddings),
            **program_identity(self.probe),
            "cost_weight": self.cost_weight,
            "measure": self.options.get("measure", True),
            "start_from": self.earlier.fingerprint if self.earlier else None,
        }


def set_up(model: AnyRunnable, examples: Examples, options: TrainingOptions) -> Setup:
    """Check everything that can be checked without running the program."""
    check_keywords(options, TrainingOptions)
    require_chat_model(model)
    budget = checked_budget(options.get("budget"))
    probe = probe_program(options.get("program"), model)
    inputs = options.get("inputs") or infer_inputs(probe)
    reinforce = _reinforce(options.get("learner", "bayesian"))
    earlier = _earlier(options, reinforce)
    embeddings = _embeddings(options, reinforce)
    space = _space(model, options, reinforce)
    task = Task.prepare(
        examples, options.get("test_examples"), options.get("reward"), inputs, options.get("seed", 0)
    )
    [first] = dry_requests(probe, inputs, task.training[:1], allow_tools=options.get("allow_tools", False))
    if budget.calls:
        task = _within(task, budget.calls, probing_costs=first.follows_another_model)
    setup = Setup(
        model,
        options,
        task,
        budget,
        space,
        reinforce,
        embeddings,
        probe,
        inputs,
        earlier,
        first.follows_another_model,
    )
    check_cost_weight(setup.cost_weight)
    check_margin(setup.margin)
    return setup


def _within(task: Task, calls: int, *, probing_costs: bool) -> Task:
    """No more examples than the budget can use, since each is probed and embedded."""
    if not probing_costs:
        most = max(calls, 200)
        return replace(task, training=task.training[:most], held_out=task.held_out[:most])
    most = max(int(_PROBING_SHARE * calls), 2)
    held_out = task.held_out[: most // 2]
    training = task.training[: most - len(held_out)]
    note = (
        f"The program calls another model first, so reading examples costs calls: {len(training)} are used."
    )
    return replace(task, training=training, held_out=held_out, notes=[*task.notes, note])


def _embeddings(options: TrainingOptions, reinforce: Reinforce | None) -> Embeddings:
    start = options.get("start_from")
    embeddings = options.get("embeddings") or (
        start.embeddings if start else LocalEmbeddings(BERT if reinforce else MINILM)
    )
    if not hasattr(embeddings, "embed_documents"):
        raise UsageError(f"`embeddings` must be a LangChain Embeddings, not {type(embeddings).__name__}.")
    if start and start.learned and start.learned.embedder != embedder_name(embeddings):
        raise UsageError(
            f"`start_from` was trained with the embedder {start.learned.embedder}; use that one."
        )
    return embeddings


def _reinforce(learner: Any) -> Reinforce | None:
    if isinstance(learner, Reinforce):
        return learner
    if learner not in {"bayesian", "reinforce"}:
        raise UsageError(f'Unknown learner {learner!r}. Give "bayesian" or "reinforce".')
    return Reinforce() if learner == "reinforce" else None


def _earlier(options: TrainingOptions, reinforce: Reinforce | None) -> Selector | None:
    if (start := options.get("start_from")) is None:
        return None
    if start.learned is None or start.learned.selector is None:
        raise UsageError("`start_from` must be a trained policy; this one always takes one action.")
    if isinstance(start.learned.selector, NetworkSelector) != bool(reinforce):
        raise UsageError("`start_from` was trained by the other learner. Pass the same `learner`.")
    if isinstance(space := options.get("space"), ActionSpace) and space.template != start.space.template:
        raise UsageError("`start_from` brings its own action space, so leave `space` out.")
    return start.learned.selector


def _space(model: AnyRunnable, options: TrainingOptions, reinforce: Reinforce | None) -> ActionSpace:
    if start := options.get("start_from"):
        return start.space
    space: Any = options.get("space") or ("paper" if reinforce and not options.get("program") else "default")
    fitting = {"default": ActionSpace.default, "extended": ActionSpace.extended}
    space = next((name for name, build in fitting.items() if space == build()), space)
    if space == "paper":
        space = ActionSpace.paper()
    if isinstance(space, ActionSpace):
        return space.fitted(model)
    if space not in fitting:
        raise UsageError(
            f'Unknown space {space!r:.60}. Give an ActionSpace, "default", "extended" or "paper".'
        )
    build = partial(fitting[space], model, answer_format=options.get("program") is None)
    return build(visible_reasoning=options.get("visible_reasoning", True))
