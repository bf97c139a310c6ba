"""The methods of `adareason evaluate`: from names to chat models, paying for those that learn."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from langchain_adareason import baselines
from langchain_adareason.baselines.clustering import MOST_EPISODES
from langchain_adareason.cli.output import errors, progress
from langchain_adareason.cli.use import open_saved
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.session import open_folder
from langchain_adareason.runs.task import DEFAULT_BUDGET
from langchain_adareason.tasks.example import Example

PAYING = ("auto_cot", "adv_icl", "best_action")
"""Those that call the model in order to learn."""
LEARNING = ("few_shot", *PAYING)
SAMPLING = ("best_of_n", "self_consistency")
NAMES = ("bare", "cot", "think_short", *SAMPLING, "tree_of_thought", *LEARNING)

_LEARNING_SHARE = 0.5


def saved_method(name: str) -> Policy | Prompts:
    """What a name that is no baseline's must be the path of."""
    if not Path(name).exists():
        raise UsageError(
            f"Unknown method {name!r}, and no such file. Give one of {', '.join(NAMES)}, or the path of a "
            "saved policy, a prompts.json or a run's folder."
        )
    saved = open_saved(Path(name))
    errors.print(f"The score of {name} holds only if it was not learned from these examples.")
    return saved


def without_paying(
    name: str, model: AnyRunnable, training: Sequence[Example], *, seed: int, samples: int, is_bare: bool
) -> AnyRunnable:
    """A baseline that takes no call to make. `is_bare`: no prompt of the user's says what a reply looks like."""
    if name == "bare":
        return model
    build: Callable[..., AnyRunnable] = partial(getattr(baselines, name), model, answer_format=is_bare)
    if name == "few_shot":
        return build(training, seed=seed)
    return build(samples=samples) if name in SAMPLING else build()


@dataclass(frozen=True, slots=True)
class Learning:
    """Learns methods in folders of their own, out of the one budget of the run in `folder`."""

    names: Sequence[str]
    calls_each: int | None
    """As given by --train-calls."""
    model: AnyRunnable
    examples: Sequence[Example]
    budget: Budget
    folder: Path
    options: dict[str, Any]

    def run(self) -> tuple[dict[str, baselines.Baseline], list[str]]:
        """The methods, and notes on what they learned."""
        methods, notes = {}, []
        with open_folder(self.folder) as journal:
            for name in self.names:
                share, begun = self.share(name), journal.section("learning").get(name)
                allowance = Budget(**begun["allowance"]) if begun and not self.calls_each else share
                # A higher cap is usually meant to cover more examples, not to learn the methods anew.
                if any(allowance.caps.get(unit, math.inf) > cap for unit, cap in share.caps.items()):
                    allowance = share
                journal.section("learning").put(name, {"allowance": allowance})
                methods[name] = self._learn(name, allowance)
                notes.append(f"{name}: {methods[name].summary}.")
                if allowance.calls != share.calls:
                    notes.append(
                        f"{name} keeps the {allowance.calls} calls that it began with. --train-calls sets others."
                    )
        return methods, notes

    def share(self, name: str) -> Budget:
        """The allowance of one of the learners."""
        share = self.budget.part(_LEARNING_SHARE / len(self.names))
        if not all(share.caps.values()):
            raise UsageError("The budget is too small to learn any method. Raise its cap.")
        most = self.most_calls(name)
        return share.model_copy(update={"calls": most if self.calls_each else min(share.calls or most, most)})

    def most_calls(self, name: str) -> int:
        """What a learner may take under any cap. A program may call its model several times an episode."""
        most = self.calls_each or DEFAULT_BUDGET.calls or 0
        is_bounded = name == "auto_cot" and self.options["program"] is None
        return min(most, MOST_EPISODES, len(self.examples)) if is_bounded else most

    def _learn(self, name: str, allowance: Budget) -> baselines.Baseline:
        options = {key: value for key, value in self.options.items() if (name, key) != ("auto_cot", "reward")}
        options["budget"] = allowance.model_copy(update={"retries": self.budget.retry_cap})
        learn: Callable[..., baselines.Baseline] = getattr(baselines, name)
        with progress(f"learning {name}", allowance.calls) as options["on_progress"]:
            return learn(self.model, self.examples, run_dir=self.folder / name, **options)
