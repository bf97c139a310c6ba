"""Editing a conversation so that it only grows: each earlier turn goes out as it first did.

The caller's history holds no edit, so earlier questions are decided again. A reply carries only digests, which say
that its question was edited. Whatever comes back in a history, no text is taken from its metadata.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langchain_adareason.digest import digest
from langchain_adareason.models.messages import is_human, system_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable, bare_model
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.sites import Asked

_THINKING = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}


@dataclass(frozen=True, slots=True)
class _Turn:
    question: BaseMessage
    rest: Sequence[BaseMessage]
    name: str
    """A digest of the system text and the question, since other prompts may share the history."""
    record: dict[str, Any]
    """What its replies say of this prompt's edit."""
    has_metadata: bool

    @property
    def was_edited(self) -> bool:
        """A signature shows that a model gave the reply. A bare text may be an example in the user's prompt."""
        return bool(self.record) or (not self.has_metadata and any(map(_signed_blocks, self.rest)))


def questions_of(request: Request) -> list[Asked]:
    """The earlier questions whose edits must be decided again, and then the request's own."""
    asked = Asked.of(request)
    earlier = _turns(request)[:-1] if asked.history else []
    return [
        *(asked.before(len(earlier) - place) for place, turn in enumerate(earlier) if turn.was_edited),
        asked,
    ]


def edited(
    edit: Edit, request: Request, earlier: Sequence[Edit] = ()
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """The messages to send, and the metadata that the reply must carry.

    Args:
        edit: For the last question.
        request: The conversation, as its caller keeps it.
        earlier: The edits of the earlier `questions_of` it. By default they too had `edit`.
    """
    if not (turns := _turns(request)):
        return edit.rewrite(request.messages), {}
    decided = iter(earlier)
    edits = [next(decided, edit) if turn.was_edited else Edit() for turn in turns[:-1]] + [edit]
    opening = next((each.opening for each in edits if each.opening != Edit()), Edit())
    messages = list(takewhile(lambda each: not is_human(each), request.messages))
    shown = list(opening.examples)
    sent, is_untouched = digest(opening), opening == Edit()
    for turn, each in zip(turns, edits, strict=True):
        asked = [*messages, turn.question]
        messages = each.with_question(asked, shown, is_continued=request.is_continued)
        shown += each.examples
        sent = digest([sent, [message.text for message in messages[len(asked) - 1 :]]])
        is_untouched &= messages == asked
        is_as_before = turn.record.get("sent") == sent if turn.record else turn.was_edited or is_untouched
        messages += turn.rest if is_as_before else map(_unsigned, turn.rest)
    return opening.with_opening(messages), {_key(request.model): {"of": turns[-1].name, "sent": sent}}


def _turns(request: Request) -> list[_Turn]:
    """Each question, with what follows it."""
    messages, key, turns = request.messages, _key(request.model), []
    bounds = [*(index for index, message in enumerate(messages) if is_human(message)), len(messages)]
    system = system_text(messages)
    for start, end in pairwise(bounds):
        name, rest = digest([system, messages[start].text]), messages[start + 1 : end]
        metadata = [each.response_metadata for each in reversed(rest) if isinstance(each, AIMessage)]
        records = (each.get(key) for each in metadata)
        record = next((each for each in records if isinstance(each, dict) and each.get("of") == name), {})
        turns.append(_Turn(messages[start], rest, name, record, any(metadata)))
    return turns


def _key(model: AnyRunnable) -> str:
    """Wrappers around one another each keep a record of their own."""
    inner = bare_model(model)
    return f"{_key(inner.model)}+" if isinstance(inner, ChatModelWrapper) else "adareason_turn"


def _unsigned(message: BaseMessage) -> BaseMessage:
    """A signature covers all that went before, so Claude refuses its thinking once that has changed."""
    signed = _signed_blocks(message)
    content = [block for block in message.content if block not in signed]
    return message.model_copy(update={"content": content}) if signed else message


def _signed_blocks(message: BaseMessage) -> list[dict[str, Any]]:
    def is_signed(block: dict[str, Any]) -> bool:
        # As Anthropic's client, LangChain's standard blocks and Bedrock's client keep it.
        places = (block, block.get("extras") or {}, block.get("reasoning_content") or {})
        return block["type"] == "redacted_thinking" or any("signature" in place for place in places)

    blocks = message.content if isinstance(message.content, list) else ()
    return [
        each
        for each in blocks
        if isinstance(each, dict) and each.get("type") in _THINKING and is_signed(each)
    ]
