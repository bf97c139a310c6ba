"""What follows from the options of `train_policy`, before any call."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal, Self

from langchain_core.embeddings import Embeddings

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError, check_keywords
from langchain_adareason.graph.embedder import with_embedder
from langchain_adareason.graph.setup import Setup, base_of, checked_start, embeddings_for
from langchain_adareason.models.introspect import model_label
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adareasoner.learners.base import Learner
from langchain_adareason.papers.adareasoner.learners.bayesian import BayesianLearner
from langchain_adareason.papers.adareasoner.learners.reinforce import Reinforce, ReinforceLearner
from langchain_adareason.policy.about import check_cost_weight
from langchain_adareason.policy.actions.selectors import NetworkSelector, RewardModelSelector, Selector
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.embedding import BERT, MINILM
from langchain_adareason.policy.features.questions import Questions
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.options import JudgedOptions
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program, Trial
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.splits import Examples

Space = ActionSpace | Literal["default", "extended", "paper"] | None

_PROBING_SHARE = 0.2
_WEIGHT_OF_ANOTHER_MODELS_TRIAL = 0.2
_COST_WEIGHT_OF_EARLIER_FORMATS = 0.1
WEIGHT_IS_STATED = "weight is stated"
"""Marks a run in the journal whose cost weight is no default of an earlier format."""


class TrainingOptions(JudgedOptions, total=False):
    """The keyword arguments of `train_policy`, `atrain_policy` and `estimate_training`."""

    space: Space
    """A built-in space by name is fitted to the model and the program. Your own is used as written."""
    learner: Literal["bayesian", "reinforce"] | Reinforce
    embeddings: Embeddings | None
    """By default all-MiniLM-L6-v2, or BERT for "reinforce", or a multilingual one for other languages."""
    cost_weight: float | None
    """The accuracy, from 0 to 1, to give up for saving the cost of one typical question. By default none."""
    measure: bool
    """False spends the whole budget on learning, and gives no verdict."""
    visible_reasoning: bool
    """False keeps a built-in space from asking for reasoning in the reply."""
    start_from: Policy | None
    """Go on from this policy, also with another model. Its examples, rules and corrections stay."""


@dataclass(frozen=True, kw_only=True)
class TrainingSetup(Setup):
    """A training's space and learner, and what it starts from."""

    max_p_value = 0.95
    """Its verdict averages over the early policies of a training, and so says little for the last."""

    space: ActionSpace
    reinforce: Reinforce | None
    earlier: Selector | None
    base: Policy | None
    """The examples, rules and corrections that every action is added to."""
    has_earlier_weight: bool = False

    @classmethod
    def of(cls, model: AnyRunnable, examples: Examples, given: TrainingOptions) -> Self:
        check_keywords(given, TrainingOptions)
        options: TrainingOptions = {"measure": True, **given}
        check_cost_weight(options.get("cost_weight") or 0)
        program = Program.around(model, options.get("program"), options.get("inputs"))
        reinforce, start = _reinforce(options.get("learner", "bayesian")), checked_start(options)
        earlier = _earlier(options, reinforce)
        space, task = _space(model, options, reinforce), Task.prepare(program, examples, options)
        embeddings, preview = (
            embeddings_for(options, task.examples, BERT if reinforce else MINILM),
            Preview.of(task),
        )
        if task.budget.calls:
            task = _within(task, task.budget.calls, probing_costs=preview.calls_ahead)
        return cls(
            model=model,
            options=options,
            task=task,
            preview=preview,
            embeddings=embeddings,
            space=space,
            reinforce=reinforce,
            earlier=earlier,
            base=start and base_of(start),
        )

    @property
    def identities(self) -> list[dict[str, Any]]:
        """By the examples and the space that it uses, and as the caller stated them."""
        used = self.identity(
            "train_policy",
            space=digest(self.space),
            learner=asdict(self.reinforce) if self.reinforce else "bayesian",
            cost_weight=self.options.get("cost_weight"),
            measure=self.options["measure"],
            start_from=self.earlier.fingerprint if self.earlier else None,
            **({"base": self.base.edits_digest} if self.base else {}),
        )
        named = [self.options.get(name) for name in ("space", "visible_reasoning")]
        stated = {**used, **self.task.stated_identity, "space": [*named, not self.options.get("program")]}
        return [used, stated]

    def as_in(self, journal: Journal, thread: str) -> tuple[Self, list[dict[str, Any]]]:
        """A run that began under the default cost weight of earlier formats goes on with it."""
        if self.options.get("cost_weight") is not None:
            return super().as_in(journal, thread)
        older = replace(self, options={**self.options, "cost_weight": _COST_WEIGHT_OF_EARLIER_FORMATS})
        both = [*older.identities, *self.identities]
        both, embeddings = with_embedder(both, self.embeddings, self.task, journal, thread)
        earlier, own = both[: len(both) // 2], both[len(both) // 2 :]
        if all(journal.section(run).get(WEIGHT_IS_STATED) for run in journal.runs(thread, earlier)):
            return replace(self, embeddings=embeddings), own
        return replace(older, embeddings=embeddings, has_earlier_weight=True), earlier

    @property
    def baseline_trials(self) -> list[Trial]:
        action = self.space.baseline_action
        examples = [] if action.needs_reader or self.base else self.task.examples
        return [Trial(self.task.program, example, action.edit(), action.fingerprint) for example in examples]

    def learner(self, space: ActionSpace, questions: Questions) -> Learner:
        seed, earlier, start = self.task.options["seed"], self.earlier, self.options.get("start_from")
        if self.reinforce:
            network = earlier if isinstance(earlier, NetworkSelector) else None
            return ReinforceLearner(space, questions, self.reinforce, seed=seed, earlier=network)
        history = earlier.history if isinstance(earlier, RewardModelSelector) else None
        if history and start and start.about.model != model_label(self.model):
            history = history.discounted(_WEIGHT_OF_ANOTHER_MODELS_TRIAL)
        weight, prices = self.options.get("cost_weight") or 0.0, self.task.budget.prices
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


def _reinforce(learner: Any) -> Reinforce | None:
    if isinstance(learner, Reinforce):
        return learner
    if learner not in {"bayesian", "reinforce"}:
        raise UsageError(f'Unknown learner {learner!r}. Give "bayesian" or "reinforce".')
    return Reinforce() if learner == "reinforce" else None


def _earlier(options: TrainingOptions, reinforce: Reinforce | None) -> Selector | None:
    chooser = start.chooser if (start := options.get("start_from")) else None
    if chooser is None or chooser.selector is None:
        return None
    if isinstance(chooser.selector, NetworkSelector) != bool(reinforce):
        raise UsageError("`start_from` was trained by the other learner. Pass the same `learner`.")
    if isinstance(space := options.get("space"), ActionSpace) and space.template != chooser.space.template:
        raise UsageError("`start_from` brings its own action space, so leave `space` out.")
    return chooser.selector


def _space(model: AnyRunnable, options: TrainingOptions, reinforce: Reinforce | None) -> ActionSpace:
    chooser = start.chooser if (start := options.get("start_from")) else None
    if chooser and (chooser.selector or (chooser.space.size > 1 and not options.get("space"))):
        return chooser.space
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
