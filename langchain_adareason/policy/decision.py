"""What a policy has chosen for one question."""

from dataclasses import dataclass, field

from langchain_core.messages import HumanMessage

from langchain_adareason.policy.actions.action import Action
from langchain_adareason.prompting.edit import Edit


@dataclass(frozen=True, slots=True)
class Decision:
    """How one question is to be asked."""

    action: Action
    """Names the edit, and has its settings."""
    edit: Edit = field(default_factory=Edit)
    examples_as_text: tuple[str, ...] = ()
    """The parts of the edit's question that are examples, which no reply may repeat."""
    unfamiliar: bool = False
    site: str | None = None
    shown: tuple[str, ...] = ()
    """The `origin` of each stored example that goes with the question."""

    def prompt(self, message: str) -> str:
        """The text that is sent in place of `message`."""
        return str(self.edit.rewrite([HumanMessage(message)])[-1].text)


UNTOUCHED = Decision(Action(preset="untouched"))
