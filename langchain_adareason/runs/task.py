"""A user's program, examples, reward and budget, checked and put in order before a run spends anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, SupportsFloat

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.plural import counted
from langchain_adareason.runs.identity import value_digest
from langchain_adareason.runs.options import JudgedOptions
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.tools.rules import ToolRules
from langchain_adareason.runs.verdict import DEFAULT_MARGIN
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.groups import grouped, together
from langchain_adareason.tasks.privacy import checked_redact
from langchain_adareason.tasks.rewards.base import Reward
from langchain_adareason.tasks.rewards.prepare import prepare_reward
from langchain_adareason.tasks.splits import (
    Examples,
    as_examples,
    question_key,
    stratified_order,
    without_repeats,
)

DEFAULT_BUDGET = Budget(calls=400)


@dataclass(frozen=True)
class Task:
    """Examples in a seeded, stratified order, and all that it takes to run and grade them."""

    program: Program
    training: list[Example]
    held_out: list[Example]
    reward: Reward
    options: JudgedOptions
    notes: list[str] = field(default_factory=list)
    given: tuple[Sequence[Example], Sequence[Example]] = ((), ())
    """The examples and test examples before any was left out, which depends on their order."""
    unlabelled: list[Example] = field(default_factory=list)
    already_spent: Spend = Spend()  # noqa: RUF009
    """Of its budget, before its first trial."""

    @classmethod
    def prepare(cls, program: Program, examples: Examples, options: Any, *, is_labelled: bool = True) -> Self:
        """From a run's `JudgedOptions`. No question is in it twice."""
        seed, margin = options.get("seed", 0), options.get("margin", DEFAULT_MARGIN)
        if not isinstance(seed, int) or seed < 0:
            raise UsageError(f"`seed` must be a whole number from 0 up, not {seed!r}.")
        if not isinstance(margin, SupportsFloat) or not 0 <= float(margin) < 1:
            raise UsageError(f"`margin` is a share of accuracy, such as 0.05 for 5 points, not {margin!r}.")
        checked_redact(options.get("redact", True))
        budget = checked_budget(options.get("budget")).for_model(program.model)
        options = {**options, "seed": seed, "margin": margin, "budget": budget}
        given, tests = as_examples(examples, may_lack_answers=not is_labelled), options.get("test_examples")
        tests = [] if tests is None else as_examples(tests, "test_examples")
        reward = prepare_reward(options.get("reward"), [*given, *tests] if is_labelled else tests)
        if not options.get("inputs"):
            program.check_columns(given)
        key = question_key(program.inputs)
        held_out = without_repeats(tests, key)
        training = without_repeats(given, key, taken=held_out)
        if not training:
            raise UsageError("Every example is also in `test_examples`, which leaves none to learn from.")
        notes = []
        if repeats := len(given) + len(tests) - len(training) - len(held_out):
            notes.append(
                f"{counted(repeats, 'example', 'repeats a question and was', 'repeat a question and were')} left out."
            )
        tested = {each.group for each in held_out} - {None}
        if split := sum(each.group in tested for each in training):
            notes.append(f"{counted(split, 'example', 'is', 'are')} in a test example's group, and left out.")
        if not (training := [each for each in training if each.group not in tested]):
            raise UsageError(
                "Every example's group is also in `test_examples`, which leaves none to learn from."
            )
        both = grouped([*stratified_order(training, seed), *stratified_order(held_out, seed)])
        training, held_out = together(both[: len(training)]), together(both[len(training) :])
        return cls(program, training, held_out, reward, options, notes, (given, tests))

    @cached_property
    def examples(self) -> list[Example]:
        return [*self.training, *self.held_out, *self.unlabelled]

    @cached_property
    def tools(self) -> ToolRules:
        return ToolRules.of(self.options)

    @property
    def budget(self) -> Budget:
        return self.options.get("budget") or DEFAULT_BUDGET

    @cached_property
    def reward_digest(self) -> str:
        return digest([self.reward.name, value_digest(self.reward)])

    @property
    def identity(self) -> dict[str, Any]:
        """With the program and the method's settings, what makes two runs the same."""
        return {**_sets(self.training, self.held_out), "reward": self.reward.name, **self._unusual}

    @property
    def _unusual(self) -> dict[str, str]:
        """Left out where it is not given, so that a run from before these options is still found."""
        redact = self.options.get("redact", True)
        groups = sorted((digest(e), e.group) for part in self.given for e in part if e.group is not None)
        found = {} if redact is True else {"redact": value_digest(redact)}
        return found | ({"groups": digest(groups)} if groups else {})

    @property
    def budget_identity(self) -> dict[str, Any]:
        """The budget shapes a learner's plan, all but its cap on retries."""
        return self.budget.model_dump(exclude={"retries"}, exclude_defaults=True)

    @property
    def stated_identity(self) -> dict[str, Any]:
        """Like `identity`, for rows in any order."""
        return _sets(*self.given) | self._unusual

    @property
    def split(self) -> list[list[str]]:
        return [list(map(digest, part)) for part in (self.training, self.held_out)]

    @property
    def questions(self) -> dict[str, list[str | None]]:
        """By each example's digest: its question, its id, and the ids of any repeats that were left out for it."""
        found = {digest(each): [each.text, each.id] for each in self.examples}
        if repeats := [each for part in self.given for each in part if each.id and digest(each) not in found]:
            key = question_key(self.program.inputs)
            kept = {key(each): found[digest(each)] for each in self.examples}
            for each in repeats:
                kept.get(key(each), []).append(each.id)
        return found

    @property
    def groups(self) -> dict[str, str]:
        return {digest(each): each.group for each in self.examples if each.group is not None}

    def with_split(self, split: Sequence[Sequence[str]], groups: Mapping[str, str]) -> Self:
        """The examples as an earlier `split` had them, in those `groups`."""
        by_digest = {digest(each): each for part in (self.examples, *self.given) for each in part}
        training, held_out = (
            [by_digest[each].model_copy(update={"group": groups.get(each)}) for each in part]
            for part in split
        )
        return replace(self, training=training, held_out=held_out)


def checked_budget(budget: Any) -> Budget:
    """`budget`, or the default one."""
    if budget is not None and not isinstance(budget, Budget):
        raise UsageError(f"`budget` must be a Budget, such as Budget(calls=400), not {budget!r:.60}.")
    return budget or DEFAULT_BUDGET


def fingerprint(examples: Sequence[Example]) -> str:
    """Names a set of examples, in any order."""
    return f"{len(examples)} examples, fingerprint {digest(sorted(map(digest, examples)))[:10]}"


def _sets(training: Sequence[Example], held_out: Sequence[Example]) -> dict[str, str]:
    return {"set of examples": fingerprint(training), "set of test examples": fingerprint(held_out)}
