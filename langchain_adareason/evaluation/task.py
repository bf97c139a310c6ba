"""A user's examples and reward, checked and put in order before a run spends anything."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.evaluation.program import Inputs
from langchain_adareason.evaluation.splits import as_examples, question_key, stratified_order, without_repeats
from langchain_adareason.models.budget import Budget
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import Reward
from langchain_adareason.tasks.rewards.prepare import RewardLike, prepare_reward

Examples = Iterable[Example | dict[str, Any]]
DEFAULT_BUDGET = Budget(calls=400)


@dataclass(frozen=True, slots=True)
class Task:
    """Examples in a seeded, stratified order, with no question twice."""

    training: list[Example]
    held_out: list[Example]
    reward: Reward
    notes: list[str]

    @classmethod
    def prepare(
        cls, examples: Examples, test_examples: Examples | None, reward: RewardLike, inputs: Inputs, seed: int
    ) -> Self:
        if not isinstance(seed, int) or seed < 0:
            raise UsageError(f"`seed` must be a whole number from 0 up, not {seed!r}.")
        given = as_examples(examples)
        tests = [] if test_examples is None else as_examples(test_examples, "test_examples")
        prepared = prepare_reward(reward, [*given, *tests])
        key = question_key(inputs)
        held_out = without_repeats(tests, key)
        training = without_repeats(given, key, taken=held_out)
        if not training:
            raise UsageError("Every example is also in `test_examples`, which leaves none to learn from.")
        notes = []
        if repeats := len(given) + len(tests) - len(training) - len(held_out):
            notes.append(f"{repeats} examples repeat a question and were left out.")
        return cls(stratified_order(training, seed), stratified_order(held_out, seed), prepared, notes)

    @property
    def identity(self) -> dict[str, str]:
        """What must stay the same for a run to be resumed."""
        return {
            "set of examples": fingerprint(self.training),
            "set of test examples": fingerprint(self.held_out),
            "reward": self.reward.name,
        }


def checked_budget(budget: Any) -> Budget:
    """`budget`, or the default one."""
    if budget is not None and not isinstance(budget, Budget):
        raise UsageError(f"`budget` must be a Budget, such as Budget(calls=400), not {budget!r:.60}.")
    return budget or DEFAULT_BUDGET


def budget_identity(budget: Budget) -> dict[str, Any]:
    """The budget shapes a run's plan, so only its cap on retries may change on resuming."""
    return budget.model_dump(exclude={"retries"}, exclude_defaults=True)


def fingerprint(examples: list[Example]) -> str:
    """Names a set of examples, in any order."""
    return f"{len(examples)} examples, fingerprint {digest(sorted(map(digest, examples)))[:10]}"
