"""What a program had to go on in one trial, which tells its sources from its prompt's own wording."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from langchain_adareason.models.gate import gated_call
from langchain_adareason.models.messages import question_text, system_text
from langchain_adareason.tasks.context import is_within, variable_text
from langchain_adareason.tasks.example import Example


class ContextRecorder(BaseCallbackHandler):
    """Notes what retrievers and tools returned, and what was filled into prompts."""

    run_inline = True

    def __init__(self) -> None:
        self._found: list[Any] = []
        self._retrieved: list[Any] = []
        self._has_template = False
        self._requests: list[Sequence[BaseMessage]] = []
        self._replies: list[str] = []

    def on_retriever_end(self, documents: Any, **_: Any) -> None:
        self._found.append(documents)
        self._retrieved.append(documents)

    def on_tool_end(self, output: Any, **_: Any) -> None:
        self._found.append(output)

    def on_chain_start(self, serialized: Any, inputs: Any, **given: Any) -> None:  # noqa: ARG002
        if given.get("run_type") == "prompt":
            self._has_template = True
            self._found += inputs.values() if isinstance(inputs, Mapping) else [inputs]

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **_: Any) -> None:  # noqa: ARG002
        if gated_call.get() is None:
            self._requests.append(messages[0])

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        if gated_call.get() is None:
            self._replies += [each.text for each in response.generations[0]]

    def note(self, request: Sequence[BaseMessage], reply: BaseMessage) -> None:
        """An exchange with the stand-in, before any edit, so that every edit is judged on the same context."""
        self._requests.append(request)
        self._replies.append(reply.text)

    def context(self, example: Example) -> list[str]:
        """Each text once, in an order that no timing changes. The example's own and the model's are left out."""
        # With no template, nothing tells a request's fixed text from what a function looked up.
        requests = [] if self._has_template else self._requests
        sent = [text for request in requests for text in (system_text(request), question_text(request))]
        known = [*_texts([example.conversation, *example.variables.values()]), *self._replies]
        kept: list[str] = []
        for text in sorted(set(_texts([self._found, sent])), key=lambda text: (-len(text), text)):
            if not any(is_within(text, other) for other in [*known, *kept]):
                kept.append(text)
        return kept

    def supplied(self, request: str, example: Example) -> list[tuple[str, bool]]:
        """The texts that the program put into `request`, each with whether it holds what a retriever found."""
        documents = [text for text in _texts(self._retrieved) if text in request]
        filled = {str(each).strip() for each in self._found if isinstance(each, str | int | float)}
        own = {example.text, *map(str, example.variables.values())}
        found = {
            text: any(each in text for each in documents) for text in sorted(filled - own) if text in request
        }
        if documents and not any(found.values()):
            # With what stands between them, since another question may find fewer.
            start, end = min(map(request.find, documents)), max(request.find(d) + len(d) for d in documents)
            found |= dict.fromkeys([request[start:end], *documents], True)
        return [(text, is_retrieved) for text, is_retrieved in found.items() if text]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)
    elif text := (value.text.strip() if isinstance(value, BaseMessage) else variable_text(value)):
        yield text
