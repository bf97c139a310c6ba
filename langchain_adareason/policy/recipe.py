"""A recipe: how the requests of one prompt are changed."""

from langchain_adareason.plural import counted
from langchain_adareason.policy.features.hints import Hinter
from langchain_adareason.prompting.calibration import Calibration
from langchain_adareason.prompting.edit import Edit, Rule
from langchain_adareason.prompting.grounding import Grounding
from langchain_adareason.prompting.shown import Value
from langchain_adareason.prompting.template import BARE

_SHOWN_WITH_A_HINT = 2
BRIEFLY = "Work it out in a few short lines, without repeating the question."


class Recipe(Value):
    """With nothing set, a prompt is left untouched."""

    count: int = 0
    """How many examples are shown."""
    nearest: bool = False
    as_text: bool = False
    """Show them inside the question's message, and not as turns."""
    worked: bool = False
    """Show replies with their reasoning: the model's own right ones, or the examples' rationales."""
    hinter: Hinter | None = None
    """Where the nearest examples agree on a label, name it after the question, and show fewer."""
    rules: tuple[Rule, ...] = ()
    reasoning: str = ""
    """A request for reasoning, to follow the question."""

    edit: Edit = Edit()
    """Whatever else every request gets, such as settings and descriptions."""

    def but(self, **changes: object) -> "Recipe":
        return self.model_copy(update=changes)

    def without_examples(self) -> "Recipe":
        return Recipe(rules=self.rules, reasoning=self.reasoning, edit=self.edit)

    def with_edit(self, **parts: object) -> "Recipe":
        """This recipe, with these parts of an `Edit` added to what every request gets."""
        return self.but(edit=self.edit.then(Edit.model_validate(parts)))

    def calibrated(self, calibration: Calibration | None) -> "Recipe":
        return self.but(edit=self.edit.model_copy(update={"calibration": calibration}))

    def grounded(self, grounding: Grounding | None) -> "Recipe":
        return self.but(edit=self.edit.model_copy(update={"grounding": grounding}))

    @property
    def has_gazetteer(self) -> bool:
        return bool(self.edit.grounding and self.edit.grounding.has_gazetteer)

    @property
    def shows_nearest(self) -> bool:
        return self.nearest and self.count > 0

    @property
    def hinted_count(self) -> int:
        return min(self.count, _SHOWN_WITH_A_HINT)

    @property
    def examples(self) -> str:
        if not self.count:
            return "no examples"
        kind = ("nearest" if self.nearest else "fixed") + " worked" * self.worked
        hinted = f" (or {self.hinted_count} and a hint)" if self.hinter else ""
        return counted(self.count, f"{kind} example") + " as text" * self.as_text + hinted

    @property
    def name(self) -> str:
        edit, steps = self.edit, "brief steps" if self.reasoning.startswith(BRIEFLY) else "steps"
        counts = {
            "demonstration": len(edit.examples),
            "rule": len(self.rules + edit.system),
            "description": len(edit.descriptions),
        }
        parts = [self.examples] * bool(self.count) + [f"a request for {steps}"] * bool(self.reasoning)
        parts += [counted(count, noun) for noun, count in counts.items() if count]
        parts += ["an instruction"] * (edit.question != BARE) + ["several replies"] * bool(edit.procedure)
        parts += ["calibrated labels"] * bool(edit.calibration)
        parts += [edit.grounding.name] if edit.grounding else []
        parts += [f"{name}={value}" for name, value in edit.settings.items()]
        return ", ".join(parts) or "untouched"
