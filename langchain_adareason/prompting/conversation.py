"""Editing a conversation so that it only grows: each earlier turn goes out as it first did.

The caller's history holds no edit, so each reply carries a record of the one that it answered. That outlives the
process, and the policy too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel

from langchain_adareason.digest import digest
from langchain_adareason.models.messages import is_human, surround_question, system_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable, bare_model
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.prompting.edit import Edit, Rule, Shown, examples_as_text, listed
from langchain_adareason.prompting.template import BARE, around, quoted


class _Opening(BaseModel):
    """What stands before the whole conversation, and so is settled by its first question."""

    system: tuple[Rule, ...] = ()
    examples: tuple[Shown, ...] = ()


class _Record(BaseModel):
    """How a question went out. Users store this with their messages, so its form must stay readable."""

    of: str
    """A digest of the system text and the question, since other prompts may share the history."""
    question: str = BARE
    opening: _Opening | None = None
    """Only in the turn that settled it."""


@dataclass(frozen=True, slots=True)
class _Turn:
    question: BaseMessage
    rest: Sequence[BaseMessage]

    @property
    def replies(self) -> list[AIMessage]:
        return [message for message in self.rest if isinstance(message, AIMessage)]

    @property
    def is_signed(self) -> bool:
        """Whether it holds thinking whose signature covers all that went before."""
        blocks = (block for reply in self.replies for block in reply.content if isinstance(block, dict))
        return any(map(_is_signed, blocks))

    @property
    def lost_its_record(self) -> bool:
        """A signature shows that a model gave the reply. A bare text may be an example in the user's prompt."""
        return self.is_signed and not any(reply.response_metadata for reply in self.replies)

    def record(self, key: str, of: str) -> _Record | None:
        kept = (reply.response_metadata.get(key, {}) for reply in reversed(self.replies))
        return next((_Record(**each) for each in kept if each.get("of") == of), None)

    def was_answered_without(self, key: str) -> bool:
        return any(reply.response_metadata and key not in reply.response_metadata for reply in self.replies)


def questions_without_record(messages: Sequence[BaseMessage]) -> list[str]:
    """Earlier questions whose edits must be decided again, since only their replies' content was kept."""
    return [turn.question.text for turn in _split(messages)[1][:-1] if turn.lost_its_record]


def edited(
    edit: Edit, request: Request, earlier: Sequence[Edit] = ()
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """The messages to send, and the metadata that the reply must carry.

    Args:
        edit: For the last question.
        request: The conversation, as its caller keeps it.
        earlier: The edits of `questions_without_record`. By default they too had `edit`.
    """
    messages, turns = _split(request.messages)
    if not turns:
        return edit.rewrite(messages), {}
    key, system, decided = _key(request.model), system_text(messages), iter(earlier)
    opening = None
    for turn in turns:
        of, is_last = digest([system, turn.question.text]), turn is turns[-1]
        kept = turn.record(key, of)
        record = kept or _Record(of=of)
        if kept is None:
            if turn.was_answered_without(key) and (turn.is_signed or not is_last):
                opening = opening or _Opening()
            elif is_last or turn.lost_its_record:
                record = _new_record(of, edit if is_last else next(decided, edit), opening, messages)
        opening = record.opening or opening
        messages += [
            *surround_question([turn.question], *around(record.question, turn.question.text)),
            *turn.rest,
        ]
    whole = Edit(**dict(opening or _Opening())).rewrite(messages)
    return whole, {key: record.model_dump(mode="json", exclude_defaults=True)}


def _new_record(of: str, edit: Edit, opening: _Opening | None, before: Sequence[BaseMessage]) -> _Record:
    """Once the opening is settled, rules and examples that are new go into the question's own message."""
    if opening is None:
        return _Record(
            of=of, question=edit.question, opening=_Opening(system=edit.system, examples=edit.examples)
        )
    said = "\n".join(message.text for message in before if is_human(message))
    rules = [rule for rule in edit.system if rule not in opening.system and rule.text not in said]
    examples = [
        each
        for each in edit.examples
        if each not in opening.examples and each.as_text not in said and not each.calls
    ]
    ending = f"\n\n{listed(rules)}" if rules else ""
    return _Record(of=of, question=quoted(examples_as_text(examples)) + edit.question + quoted(ending))


def _split(messages: Sequence[BaseMessage]) -> tuple[list[BaseMessage], list[_Turn]]:
    """What comes before the first question, and each question with what follows it."""
    bounds = [*(index for index, message in enumerate(messages) if is_human(message)), len(messages)]
    turns = [_Turn(messages[start], messages[start + 1 : end]) for start, end in pairwise(bounds)]
    return list(messages[: bounds[0]]), turns


def _key(model: AnyRunnable) -> str:
    """Wrappers around one another each keep a record of their own."""
    inner = bare_model(model)
    return f"{_key(inner.model)}+" if isinstance(inner, ChatModelWrapper) else "adareason_turn"


def _is_signed(block: dict[str, Any]) -> bool:
    # As Anthropic's client, LangChain's standard blocks and Bedrock's client keep it.
    places = (block, block.get("extras") or {}, block.get("reasoning_content") or {})
    return block.get("type") == "redacted_thinking" or any("signature" in place for place in places)
