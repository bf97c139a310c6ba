"""What follows from the options of `train_policy`, before any call."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal, Self

from langchain_core.embeddings import Embeddings

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError, check_keywords
from langchain_adareason.models.introspect import model_identity, model_label
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adareasoner.learners.base import Learner
from langchain_adareason.papers.adareasoner.learners.bayesian import BayesianLearner
from langchain_adareason.papers.adareasoner.learners.reinforce import Reinforce, ReinforceLearner
from langchain_adareason.policy.actions.selectors import NetworkSelector, RewardModelSelector, Selector
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.embedding import BERT, MINILM, default_embeddings, embedder_name
from langchain_adareason.policy.features.questions import Questions
from langchain_adareason.policy.policy import Policy, check_cost_weight
from langchain_adareason.policy.tuned import Tuned
from langchain_adareason.runs.options import JudgedOptions
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program, Trial
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.splits import Examples

DEFAULT_COST_WEIGHT = 0.1
Space = ActionSpace | Literal["default", "extended", "paper"] | None

_PROBING_SHARE = 0.2
_WEIGHT_OF_ANOTHER_MODELS_TRIAL = 0.2


class TrainingOptions(JudgedOptions, total=False):
    """The keyword arguments of `train_policy`, `atrain_policy` and `estimate_training`."""

    space: Space
    """A built-in space by name is fitted to the model and the program. Your own is used as written."""
    learner: Literal["bayesian", "reinforce"] | Reinforce
    embeddings: Embeddings | None
    """By default all-MiniLM-L6-v2, or BERT for "reinforce", or a multilingual one for other languages."""
    cost_weight: float
    """The accuracy, from 0 to 1, to give up for saving the cost of one typical trial."""
    measure: bool
    """False spends the whole budget on learning, and gives no verdict."""
    visible_reasoning: bool
    """False keeps a built-in space from asking for reasoning in the reply."""
    start_from: Policy | None
    """Go on from this policy's trials, also with another model."""


@dataclass(frozen=True, slots=True)
class TrainingSetup:
    """A training run's arguments, checked and with their defaults filled in."""

    model: AnyRunnable
    options: TrainingOptions
    task: Task
    space: ActionSpace
    reinforce: Reinforce | None
    embeddings: Embeddings
    earlier: Selector | None
    calls_ahead: bool
    """Whether the program calls another model before the one in training."""

    @classmethod
    def of(cls, model: AnyRunnable, examples: Examples, given: TrainingOptions) -> Self:
        """Check everything that can be checked without a call."""
        check_keywords(given, TrainingOptions)
        options: TrainingOptions = {"cost_weight": DEFAULT_COST_WEIGHT, "measure": True, **given}
        check_cost_weight(options["cost_weight"])
        program = Program.around(model, options.get("program"), options.get("inputs"))
        reinforce = _reinforce(options.get("learner", "bayesian"))
        earlier = _earlier(options, reinforce)
        space, task = _space(model, options, reinforce), Task.prepare(program, examples, options)
        embeddings = _embeddings(options, reinforce, task)
        calls_ahead = Preview.of(task, 1).calls_ahead
        if task.budget.calls:
            task = _within(task, task.budget.calls, probing_costs=calls_ahead)
        return cls(model, options, task, space, reinforce, embeddings, earlier, calls_ahead)

    @property
    def identities(self) -> list[dict[str, Any]]:
        """What the run is: by the examples and the space that it uses, and as the caller stated them.

        `with_embedder` adds the embedder.
        """
        used = {
            "optimiser": "train_policy",
            "model": model_identity(self.model),
            "seed": self.task.options["seed"],
            **self.task.identity,
            "budget": self.task.budget_identity,
            "space": digest(self.space),
            "learner": asdict(self.reinforce) if self.reinforce else "bayesian",
            "cost_weight": self.options["cost_weight"],
            "measure": self.options["measure"],
            "start_from": self.earlier.fingerprint if self.earlier else None,
        }
        named = [self.options.get(name) for name in ("space", "visible_reasoning")]
        return [
            used,
            {**used, **self.task.stated_identity, "space": [*named, not self.options.get("program")]},
        ]

    @property
    def baseline_trials(self) -> list[Trial]:
        action = self.space.baseline_action
        examples = [] if action.needs_reader else self.task.examples
        return [Trial(self.task.program, example, action.edit(), action.fingerprint) for example in examples]

    def learner(self, space: ActionSpace, questions: Questions) -> Learner:
        seed, earlier, start = self.task.options["seed"], self.earlier, self.options.get("start_from")
        if self.reinforce:
            network = earlier if isinstance(earlier, NetworkSelector) else None
            return ReinforceLearner(space, questions, self.reinforce, seed=seed, earlier=network)
        history = earlier.history if isinstance(earlier, RewardModelSelector) else None
        if history and start and start.model != model_label(self.model):
            history = history.discounted(_WEIGHT_OF_ANOTHER_MODELS_TRIAL)
        weight, prices = self.options["cost_weight"], self.task.budget.prices
        return BayesianLearner(
            space, questions, seed=seed, cost_weight=weight, prices=prices, earlier=history
        )

    def checkable(self, questions: Questions) -> list[int]:
        """Those of the `questions` that the verdict may use."""
        rows = range(len(self.task.training) if self.task.held_out else 0, len(questions))
        used = questions.among(self.earlier.seen) if self.earlier else None
        return [row for row in rows if self.options["measure"] and (used is None or not used[row])]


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


def _embeddings(options: TrainingOptions, reinforce: Reinforce | None, task: Task) -> Embeddings:
    start, texts = options.get("start_from"), (example.text for example in task.examples)
    embeddings = options.get("embeddings") or (
        start.embeddings if start else default_embeddings(texts, BERT if reinforce else MINILM)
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
    if isinstance(start.learned, Tuned):
        raise UsageError("`start_from` takes a policy from `train_policy`, and this one is from `tune`.")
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
