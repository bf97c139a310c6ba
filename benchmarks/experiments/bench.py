"""What a method is built from: the models, the training examples, and a folder that keeps what was learned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from benchmarks.common import remembered_embeddings
from langchain_adareason import ActionSpace, Budget, Example, Policy, Prompts, optimize_prompt, train_policy
from langchain_adareason.digest import digest
from langchain_adareason.models.introspect import model_label
from langchain_adareason.papers.adv_cot.wording import ANSWER_LINE, STEP_BY_STEP
from langchain_adareason.policy.features.embedding import BERT, MINILM

_USUAL_EXAMPLES = 100


class UnavailableError(Exception):
    """A method cannot run here. The message stands in its row."""


@dataclass(frozen=True, kw_only=True)
class Bench:
    """One seed's training examples. Methods that learn the same thing share one run."""

    model: BaseChatModel
    other_model: BaseChatModel | None
    training: list[Example]
    seed: int
    calls: int
    """For one method to learn, unless its row names a number of examples or rounds."""
    folder: Path
    space: ActionSpace | None = None
    """Replaces the built-in spaces, for a model that can answer no others."""

    @property
    def paper_space(self) -> ActionSpace:
        return self.space or ActionSpace.paper()

    @property
    def source_model(self) -> BaseChatModel:
        """The model that a transfer starts from."""
        if self.other_model is None:
            raise UnavailableError("needs --other-model")
        return self.other_model

    def learning_options(self, *what: Any, calls: int | None = None) -> dict[str, Any]:
        """The seed, the budget, and a folder for learning `what`."""
        budget = Budget(calls=calls or self.calls)
        return {
            "seed": self.seed,
            "budget": budget,
            "run_dir": self.folder / "learned" / digest([what, budget]),
        }

    def policy(self, examples: int | None = None, *, transferred: bool = False, **options: Any) -> Policy:
        """As in the paper, every call goes to learning, and the calls grow with the examples."""
        if (examples or 0) > len(self.training):
            raise UnavailableError(f"with only {len(self.training)} examples to learn from")
        model = self.source_model if transferred else self.model
        is_paper = "learner" in options
        options = {"space": self.paper_space if is_paper else self.space, **options}
        calls = self.calls * (examples or _USUAL_EXAMPLES) // _USUAL_EXAMPLES
        return train_policy(
            model,
            self.training[:examples],
            embeddings=remembered_embeddings(BERT if is_paper else MINILM),
            measure=False,
            cost_weight=0.1,
            **options,
            **self.learning_options("policy", model_label(model), options, calls=calls),
        ).learned

    def prompts(self, *, transferred: bool = False, scale: float = 1.0, **options: Any) -> Prompts:
        """What was learned, even where the run's own verdict would fall back to the first prompt."""
        model = self.source_model if transferred else self.model
        learning = self.learning_options(
            "prompts", model_label(model), options, calls=round(scale * self.calls)
        )
        # The step-by-step row's own instruction, so that no gain or loss comes from asking for an answer line.
        start = {"instruction": f"{STEP_BY_STEP} {ANSWER_LINE}", "frozen": [ANSWER_LINE]}
        run = optimize_prompt(model, self.training, **start, **options, **learning)
        for note in run.report.notes:
            if "ran out" in note:
                print(f"With {', '.join(f'{key}={value}' for key, value in options.items())}: {note}")
        return run.learned
