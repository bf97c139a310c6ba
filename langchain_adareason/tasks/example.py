"""One labelled example: what a program is asked, and the whole reply that is wanted."""

import json
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Annotated, Any, ClassVar, Self

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)
from typing_extensions import TypedDict

from langchain_adareason.errors import takes_keywords
from langchain_adareason.models.messages import is_human, last_human_index, leading_system
from langchain_adareason.tasks.chats import turns_of

RATED_DOWN = "rated_down"
"""The key in an example's `source`."""
_SAID = {"type", "role", "content", "name", "tool_calls", "tool_call_id"}
"""What a message says. Its id and its metadata differ each time, and would make it another example."""


class ToolCall(TypedDict):
    """A call that is wanted."""

    name: str
    args: dict[str, JsonValue]


def _plain(message: BaseMessage) -> dict[str, Any]:
    fields = message.model_dump(include=_SAID)
    fields["type"] = fields.pop("role", fields["type"].removesuffix("MessageChunk").lower())
    return {name: value for name, value in fields.items() if value or name == "content"}


def _message(given: Any) -> BaseMessage:
    try:
        return convert_to_messages([_plain(convert_to_messages([given])[0])])[0]
    except (NotImplementedError, KeyError, ValueError) as error:
        raise ValueError(f"{given!r:.60} is not a message") from error


_Message = Annotated[
    BaseMessage, PlainValidator(_message, json_schema_input_type=dict[str, Any]), PlainSerializer(_plain)
]


@takes_keywords('Example(question="...", answer="...")')
class Example(BaseModel):
    """A question or a conversation, with its reference: an answer, tool calls, or both."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)
    undigested: ClassVar[set[str]] = {"source", "group"}

    question: str = ""
    """The question's stem, without its choices. With `messages`, it is the text of the last one."""
    answer: str | dict[str, JsonValue] = ""
    """A text, or an object of fields. With `choices`, a letter or the text of a choice."""
    tool_calls: list[ToolCall] | None = None
    """Every call that a right run makes for this question, and no other. `[]` means that it makes none."""
    messages: list[_Message] = Field(default_factory=list)
    """The conversation so far, which ends in the human turn to answer."""
    alternatives: list[str] = Field(default_factory=list)
    """Other answers that are right too."""
    choices: list[str] = Field(default_factory=list, max_length=len(ascii_uppercase))
    rationale: str | None = None
    """Reasoning that leads to the answer, used in worked examples."""
    variables: dict[str, Any] = Field(default_factory=dict)
    """Further inputs of the user's prompt, such as `context`."""
    task: str | None = None
    """A name to group results by."""
    id: str | None = None
    group: str | None = None
    """Examples that give each other's answers away, as reports of one incident do, share a name here."""
    source: dict[str, Any] = Field(default_factory=dict, repr=False)
    """The dataset's own `inputs`, `outputs` and `metadata`, for evaluators. It does not tell examples apart."""

    @model_validator(mode="before")
    @classmethod
    def _question_from_messages(cls, given: Any) -> Any:
        if not (isinstance(given, Mapping) and isinstance(given.get("messages"), list | tuple)):
            return given
        if not (messages := list(map(_message, given["messages"]))):
            return given
        if not is_human(messages[-1]):
            raise ValueError("`messages` must end in the human turn to answer; give the reply as `answer`")
        if given.get("question") not in (None, "", messages[-1].text):
            raise ValueError("give `question` or `messages`, whose last turn is the question")
        return {**given, "messages": messages, "question": str(messages[-1].text)}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        # A picture alone is a question too.
        if not (self.question.strip() or (self.messages and self.has_media)):
            raise ValueError("`question` must not be blank")
        if self.tool_calls is None and not self.answer_text.strip():
            raise ValueError("`answer` must not be blank, unless `tool_calls` is given")
        return self

    @field_validator("alternatives", "choices", "variables", "messages", mode="before")
    @classmethod
    def _none_is_empty(cls, value: Any, info: ValidationInfo) -> Any:
        return value if value is not None else {} if info.field_name == "variables" else []

    @field_validator("tool_calls", mode="before")
    @classmethod
    def _without_ids(cls, calls: Any) -> Any:
        """Drop ids, so that a reply's own `tool_calls` can be given."""
        if not isinstance(calls, list | tuple):
            return calls
        return [
            {"args": {}, **{key: value for key, value in call.items() if key not in {"id", "type"}}}
            if isinstance(call, Mapping)
            else call
            for call in calls
        ]

    def __eq__(self, other: object) -> bool:
        aside = dict.fromkeys(self.undigested)
        return type(other) is type(self) and vars(self) | aside == vars(other) | aside

    __hash__ = BaseModel.__hash__

    @property
    def text(self) -> str:
        """The question as a model sees it: the stem, then one lettered choice a line."""
        lettered = zip(ascii_uppercase, self.choices, strict=False)
        return self.question + "".join(f"\n({letter}) {choice}" for letter, choice in lettered)

    @property
    def has_media(self) -> bool:
        """Whether the last of its `messages` holds more than text."""
        blocks = self.messages[-1].content if self.messages else ""
        return any(isinstance(block, dict) and block.get("type") != "text" for block in blocks)

    @property
    def history(self) -> list[BaseMessage]:
        """The turns between any system message and the question: of `messages`, or of the variable `history`."""
        if self.messages:
            return self.messages[len(leading_system(self.messages)) : last_human_index(self.messages)]
        turns = turns_of(self.variables.get("history"))
        return convert_to_messages([(t.role, t.text) for t in turns if t.role != "tool" and t.text])

    @property
    def conversation(self) -> list[BaseMessage]:
        """The history, and then the question with any pictures."""
        return [*self.history, self.messages[-1] if self.has_media else HumanMessage(self.text)]

    @property
    def is_labelled(self) -> bool:
        """False for a logged question that still needs its answer."""
        return not isinstance(self, Unlabelled)

    @property
    def has_answer(self) -> bool:
        """Whether there is an answer. Without one, the tool calls are the whole reference."""
        return self.answer != ""

    @property
    def answer_text(self) -> str:
        """The reference as a model would write it: the text, an object's JSON, or else the calls."""
        if self.tool_calls is not None and not self.has_answer:
            return calls_text(self.tool_calls)
        return self.answer if isinstance(self.answer, str) else json.dumps(self.answer, ensure_ascii=False)

    @property
    def last_turn(self) -> str:
        """How a right run ends, if that is known: the answer, or a chat file's reply that called no tool."""
        if self.has_answer:
            return self.answer_text
        turns = turns_of(self.source.get("outputs")) if self.tool_calls == [] else []
        return turns[-1].text if turns else ""

    def accepted(self) -> list[Self]:
        """This example, and a copy of it for each alternative."""
        return [self, *(self.model_copy(update={"answer": other}) for other in self.alternatives)]

    @property
    def worked_answer(self) -> str:
        """The rationale, if there is one, and the answer."""
        return f"{self.rationale or ''}\nAnswer: {self.answer_text}".strip()

    @property
    def label(self) -> str:
        """A short name for messages: the id, or the question's start."""
        return self.id or repr(self.question[:60])


class Unlabelled(Example):
    """A question whose answer is not known. It can be asked, and is never graded."""

    answer: str | dict[str, JsonValue] = "unknown"

    @property
    def was_rated_down(self) -> bool:
        return bool(self.source.get(RATED_DOWN))


def calls_text(calls: list[ToolCall]) -> str:
    """Format tool calls for people and proposers to read."""
    written = (f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})" for call in calls)
    return ", ".join(written) or "no tool call"
