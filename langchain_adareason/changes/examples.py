"""The changes that need no writing: which examples, how many, a rule of form, and reasoning.

The expectations say only what to try first, and break ties. Whether the user's call is changed at all is
left to the verdict's pairs.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_adareason.changes.writing import STEP_BY_STEP, reply_limit, rules_of_form
from langchain_adareason.evidence.bank import ExampleBank, Recipes, with_recipe
from langchain_adareason.evidence.example_set import ExampleSet
from langchain_adareason.policy.tuned import Recipe
from langchain_adareason.prompting.edit import Rule
from langchain_adareason.prompting.turns import reference_of
from langchain_adareason.runs.preview import text_tokens
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.language import foreign_share
from langchain_adareason.tasks.privacy import private_values
from langchain_adareason.tuning.acceptance import Group, Kind, Move
from langchain_adareason.tuning.setup import TuningSetup

EXAMPLES_ROOM = 900
"""Tokens for the examples. More would seldom earn their price."""
_ROOM_WITH_PICTURES = 5000
_FIRST_COUNTS = {"object": 16, "answer": 8, "episode": 4}
"""An object has several values to get right, and an inner site's episodes are only known to have ended well."""
_EXAMPLES_MAY_ADD = 0.1
"""Hints that beat the untouched call by less may know no more than the model does with examples."""
_MOST_SHOWN = 32
_AGREEING = 0.1
_FEW = 0.2
_ROOM_TO_REASON = 128
_NO_EXAMPLES = Recipe().model_dump(exclude={"rules", "reasoning"})


class Moves:
    """For the sites of one program."""

    def __init__(self, setup: TuningSetup, bank: ExampleBank) -> None:
        self._setup = setup
        self._bank = bank
        examples = setup.task.training
        self._references = [reference_of(example) for example in examples]
        worked_out = [form.kind in {"number", "choice", "yes_no"} for form in infer_forms(examples[:200])]
        self._needs_working_out = 2 * sum(worked_out) > len(worked_out)
        self._has_foreign_questions = foreign_share([each.text for each in examples]) > _FEW

    def opening(self, untouched_accuracy: float) -> Recipes:
        """The likeliest gain, chosen before any change has been scored."""
        recipes = []
        for index, site in enumerate(self._bank.sites):
            examples = self._first_examples(index)
            if examples and not examples["worked"]:
                examples |= self._hint(index, above=untouched_accuracy + _EXAMPLES_MAY_ADD)
            # Examples show a label, but not that a value was copied.
            is_telling = bool(site.layout.answers.copied) or not (examples or self._needs_working_out)
            recipes.append(Recipe(**examples, rules=tuple(self._rules_of_form(index) if is_telling else ())))
        return tuple(recipes)

    def around(self, recipes: Recipes, rows: Sequence[int]) -> list[Move]:
        """The moves from these recipes, the most promising first."""
        moves = []
        for index, recipe in enumerate(recipes):
            for kind, changes, expected, spread in self._changes(index, recipe):
                changed = with_recipe(recipes, index, **changes)
                words = {"examples": changed[index].examples, "reasoning": "step by step"}
                description = words.get(kind) or " ".join(rule.text for rule in self._rules_of_form(index))
                factor = self._tokens(changed) / self._tokens(recipes)
                moves.append(Move(index, kind, description, changed, [Group(rows, expected, spread)], factor))
        return sorted(moves, key=lambda move: -(move.groups[0].expected + move.groups[0].spread))

    def _changes(self, index: int, recipe: Recipe) -> Iterator[tuple[Kind, dict[str, Any], float, float]]:
        site, bank = self._bank.sites[index], self._bank
        if (rules := self._rules_of_form(index)) and not set(rules) & set(recipe.rules):
            yield "rule", {"rules": (*recipe.rules, *rules)}, 0.0, 0.015 if recipe.count else 0.1
        if self._may_reason(index) and not recipe.reasoning:
            yield "reasoning", {**_NO_EXAMPLES, "reasoning": STEP_BY_STEP}, 0.0, 0.12
        if not recipe.count:
            if examples := self._first_examples(index, worked=bool(recipe.reasoning) or None):
                yield "examples", examples, 0.01, 0.06
            return
        yield "examples", _NO_EXAMPLES, -0.08, 0.08
        has_reasoning = site.is_wordy or (
            site.reads_reasoning and any(e.rationale for e in self._setup.task.training)
        )
        form = site.layout.form
        may_switch = has_reasoning and form and not (form.free or form.tools or recipe.reasoning)
        if may_switch and (examples := self._first_examples(index, worked=not recipe.worked)):
            yield "examples", examples, -0.04, 0.1 if self._needs_working_out else 0.04
        example_set = bank.example_set(index, worked=recipe.worked)
        more = min(2 * recipe.count, _MOST_SHOWN, len(example_set.examples) - 1)
        if more > recipe.count and more * example_set.tokens_each <= _room(example_set):
            yield "examples", {"count": more}, 0.01, 0.035
        if recipe.count > 1:
            yield "examples", {"count": recipe.count // 2}, -0.02, 0.04
        if (
            not any(each.shown.calls or each.shown.has_media for each in example_set.examples)
            and not site.layout.site.is_bound
        ):
            yield "examples", {"as_text": not recipe.as_text}, -0.005, 0.035
        for changes, expected in self._other_choices(index, recipe):
            yield "examples", changes, expected, 0.035

    def _other_choices(self, index: int, recipe: Recipe) -> Iterator[tuple[dict[str, Any], float]]:
        """Other ways to choose which examples to show, each with the gain to expect."""
        if recipe.hinter:
            yield {"hinter": None}, -0.01
            return
        if not recipe.worked and (hint := self._hint(index)):
            yield hint, 0.0
        if recipe.nearest:
            yield {"nearest": False}, -0.05 if self._is_near_telling(index) else -0.01
        elif not self._bank.sites[index].reads_a_context:
            yield {"nearest": True}, -0.01

    def _hint(self, index: int, above: float = 0.0) -> dict[str, Any]:
        """If hints would be right more often than `above`."""
        # A hint is in English, and is held back by the English words of denial.
        is_english = self._bank.sites[index].layout.is_english and not self._has_foreign_questions
        may_hint = is_english and self._is_near_telling(index) and self._bank.has_labels(index)
        fitted = self._bank.example_set(index).hinter if may_hint else None
        if fitted is None or fitted.accuracy <= above or self._needs_working_out:
            return {}
        return {"nearest": True, "hinter": fitted.hinter}

    def _is_near_telling(self, index: int) -> bool:
        """A neighbour with the same context gives the answer away, as it will not for a new context."""
        bank = self._bank
        return not bank.sites[index].reads_a_context and bank.example_set(index).agreement >= _AGREEING

    def _first_examples(self, index: int, *, worked: bool | None = None) -> dict[str, Any]:
        site, bank = self._bank.sites[index], self._bank
        if "examples" not in self._setup.change:
            return {}
        form = site.layout.form
        if worked is None:
            # A bare reference would teach a model that reasons to stop.
            reasons = (
                site.is_wordy
                and self._needs_working_out
                and form is not None
                and not (form.free or form.tools)
            )
            worked = reasons and len(bank.example_set(index, worked=True).examples) > 1
        is_object = isinstance(self._references[0], dict) and not (
            bank.has_labels(index) or (form and form.tools)
        )
        count = _FIRST_COUNTS["episode" if form is None or worked else "object" if is_object else "answer"]
        example_set = bank.example_set(index, worked=worked)
        while count > 1 and count * example_set.tokens_each > _room(example_set):
            count //= 2
        if (count := min(count, len(example_set.examples) - 1)) < 1:
            return {}
        return {**_NO_EXAMPLES, "count": count, "nearest": self._is_near_telling(index), "worked": worked}

    def _rules_of_form(self, index: int) -> list[Rule]:
        layout = self._bank.sites[index].layout
        if "prompt" not in self._setup.change or not layout.is_english:
            return []
        rules = rules_of_form(layout, self._references)
        return [rule for rule in rules if {*private_values(rule.text)} <= {*layout.public}]

    def _may_reason(self, index: int) -> bool:
        """Reasoning changes what the program returns, so a label gets it only where the user asks."""
        site, setup = self._bank.sites[index], self._setup
        is_wanted = self._needs_working_out or setup.options.get("change") is not None
        has_room = not 0 < reply_limit(setup.model) < _ROOM_TO_REASON
        return (
            "reasoning" in setup.change
            and is_wanted
            and has_room
            and site.layout.is_english
            and site.reads_reasoning
            and not site.is_wordy
        )

    def _tokens(self, recipes: Recipes) -> float:
        sizes = (
            text_tokens(site.sample.system + site.sample.message)
            + (
                recipe.count
                and recipe.count * self._bank.example_set(index, worked=recipe.worked).tokens_each
            )
            for index, (site, recipe) in enumerate(zip(self._bank.sites, recipes, strict=True))
        )
        return 1 + sum(sizes)


def _room(example_set: ExampleSet) -> int:
    return (
        _ROOM_WITH_PICTURES if any(each.shown.has_media for each in example_set.examples) else EXAMPLES_ROOM
    )
