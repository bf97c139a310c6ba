"""Feeding an example to the user's chain or agent, and finding the answer in what it returns."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.prompts import BasePromptTemplate, MessagesPlaceholder
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import (
    Runnable,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSequence,
)
from langchain_core.runnables.passthrough import RunnableAssign
from langchain_core.runnables.utils import get_function_first_arg_dict_keys
from langgraph.pregel import Pregel
from pydantic import PydanticUserError

from langchain_adareason.errors import AdaReasonError, UsageError
from langchain_adareason.models.faults import describe
from langchain_adareason.models.messages import leading_system, surround_question
from langchain_adareason.models.structure import AnyRunnable, bare_model
from langchain_adareason.runs.conversation import QUESTION_NAMES, Slots, is_history_name, require_text_alone
from langchain_adareason.runs.parts import Parts
from langchain_adareason.tasks.context import is_within, system_prompt, variable_text, with_context
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.output import several_calls

ProgramFactory = Callable[[Any], Any]
"""Builds the user's chain or agent around a chat model."""
Inputs = Callable[[Example], Any]
"""Makes a program's input from an example."""

WITH_CONTEXT = "adareason:with_context"
"""Tags a prompt whose {question} takes the passages that go with it, as a bare model does."""
_A_PROGRAM = (
    "It takes a chat model and returns your chain or agent, as in `lambda llm: prompt | llm | parser` "
    "or `lambda llm: create_agent(llm, tools)`."
)


def build_program(program: ProgramFactory | None, llm: AnyRunnable) -> AnyRunnable:
    """The user's program around `llm`. Without one, the question goes straight to the model."""
    if program is None:
        return llm
    if isinstance(program, Runnable) or not callable(program):
        raise UsageError(f"`program` must be a function, not the chain itself. {_A_PROGRAM}")
    try:
        built = program(llm)
    except AdaReasonError:
        raise
    except Exception as error:
        raise UsageError(
            f"`program` could not build its chain: {describe(error).rstrip('.')}. {_A_PROGRAM}"
        ) from error
    # A parser's text can be called, and so would pass for a function.
    if isinstance(built, str) or not (isinstance(built, Runnable) or callable(built)):
        kind = "text" if isinstance(built, str) else type(built).__name__
        raise UsageError(f"`program` returned {kind}, not a Runnable or a function. {_A_PROGRAM}")
    return as_runnable(built, "What `program` returned")


def as_runnable(candidate: Any, what: str) -> AnyRunnable:
    """`candidate` itself, or a Runnable around a plain function."""
    if isinstance(candidate, Runnable):
        return candidate
    if callable(candidate):
        return RunnableLambda(candidate)
    raise UsageError(f"{what} must be a Runnable or a function, not {type(candidate).__name__}.")


def infer_inputs(runnable: AnyRunnable, placed: Collection[str] = ()) -> Inputs:
    """How examples enter `runnable`, judged by its first step. An instruction holds the `placed` variables."""
    first, placed = _first_step(runnable), {*placed, *own_variables(runnable)}
    if isinstance(first, BaseChatModel):
        return lambda example: _messages(example, placed)
    slots = _slots(runnable)
    if is_bare(runnable) and slots.names == ["messages"]:
        return lambda example: {"messages": _turns(example, placed)}
    if is_bare(runnable):
        return lambda example: {"question": with_context(_alone(example), placed)}
    if _takes_text(first):
        return lambda example: _alone(example).text
    if not slots.names and isinstance(first, RunnableAssign):
        # Its functions may tidy the question under the very key that they assign.
        assigned = list(first.mapper.steps__)
        return lambda example: dict.fromkeys(assigned, example.text) | slots.filled(example)
    if slots.names or slots.optional:
        return slots.filled
    return lambda example: slots.filled(example) if example.variables else _alone(example).text


def is_bare(runnable: AnyRunnable) -> bool:
    """Whether no prompt of the user's says which variables the model gets."""
    first = _first_step(runnable)
    return isinstance(first, BaseChatModel) or WITH_CONTEXT in (getattr(first, "tags", None) or ())


def own_variables(runnable: AnyRunnable) -> list[str]:
    """Those that a chat model in the program, such as `AdvCoT`, takes from the example itself."""
    step = bare_model(runnable)
    if isinstance(step, RunnableSequence):
        return [name for each in step.steps for name in own_variables(each)]
    return list(getattr(step, "input_variables", ())) if isinstance(step, BaseChatModel) else []


def unsent_variables(example: Example, given: Any) -> list[str]:
    """The variables of an example that are not in the program's input."""
    keys = {str(name).casefold() for name in given} if isinstance(given, dict) else set()
    keys |= {"history"} if example.history else set()  # It goes under any name, or the run is refused.
    text = variable_text(list(given.values()) if isinstance(given, dict) else given)
    return [
        name
        for name, value in example.variables.items()
        if name.casefold() not in keys and not is_within(variable_text(value), text)
    ]


def answer_of(output: Any, example: Example) -> Any:
    """What is graded: text, a structured object, or an agent's structured response or last message."""
    if isinstance(output, Mapping):
        if output.get("structured_response") is not None:
            return output["structured_response"]
        if isinstance(output.get("messages"), list) and output["messages"]:
            return answer_of(output["messages"][-1], example)
        if {"raw", "parsed"} <= output.keys():
            return output["parsed"]
    if (
        isinstance(output, AIMessage)
        and output.tool_calls
        and (isinstance(example.answer, dict) or not output.text)
    ):
        return output if several_calls(output) else output.tool_calls[0]["args"]
    if isinstance(output, BaseMessage):
        return str(output.text)
    return str(output) if isinstance(output, str) else output


def _alone(example: Example) -> Example:
    require_text_alone(example)
    return example


def _messages(example: Example, placed: Collection[str]) -> str | list[BaseMessage]:
    """For a bare model."""
    system = system_prompt(example)
    messages = leading_system(example.messages) or ([SystemMessage(system)] if system else [])
    messages += _turns(example, placed)
    return messages if len(messages) > 1 or example.has_media else str(messages[0].text)


def _turns(example: Example, placed: Collection[str]) -> list[BaseMessage]:
    """The conversation, with the passages that go with its question."""
    text = with_context(example, {*placed, "history"} if example.history else placed)
    return surround_question(example.conversation, text.removesuffix(example.text), "")


def _slots(runnable: AnyRunnable) -> Slots:
    first, names = _first_step(runnable), _input_names(runnable)
    if isinstance(first, Pregel):
        texts = {name for name in names if getattr(first.channels.get(name), "ValueType", None) is str}
        lists = {name for name in names if is_history_name(name)} - texts
        return Slots(names, [], frozenset(lists), frozenset(texts))
    is_prompt = isinstance(first, BasePromptTemplate)
    prompts = [first] if is_prompt else Parts.of(runnable).of_type(BasePromptTemplate)  # type: ignore[type-abstract]
    messages = [message for prompt in prompts for message in getattr(prompt, "messages", ())]
    lists = {each.variable_name for each in messages if isinstance(each, MessagesPlaceholder)}
    texts = {name for prompt in prompts for name in prompt.input_variables} - lists
    optional = sorted(lists - {*names}) if is_prompt or isinstance(first, RunnableAssign) else []
    if not is_prompt and not lists and any(map(is_history_name, texts)):
        texts |= set(filter(is_history_name, names))  # An earlier step may know it by another name.
    return Slots(names, optional, frozenset(lists), frozenset(texts), are_required=is_prompt)


def _first_step(runnable: AnyRunnable) -> Any:
    step = bare_model(runnable)
    return _first_step(step.first) if isinstance(step, RunnableSequence) else step


def _takes_text(step: Any) -> bool:
    if isinstance(step, RunnableParallel):
        return not _input_names(step) and any(_takes_text(_first_step(s)) for s in step.steps__.values())
    return isinstance(step, BaseChatModel | BaseRetriever | RunnablePassthrough)


def _input_names(runnable: AnyRunnable) -> list[str]:
    """The keys that the program reads from its input, as far as its structure tells."""
    step = bare_model(runnable)
    if isinstance(step, BasePromptTemplate):
        return list(step.input_variables)
    if isinstance(step, RunnableSequence):
        first = bare_model(step.first)
        if not isinstance(first, RunnableAssign):
            return _input_names(first)
        later = [name for name in _input_names(step.steps[1]) if name not in first.mapper.steps__]
        return list(dict.fromkeys([*_input_names(first.mapper), *later]))
    if isinstance(step, RunnableParallel):
        return list(dict.fromkeys(name for branch in step.steps__.values() for name in _input_names(branch)))
    if isinstance(step, RunnableLambda):
        function = getattr(step, "func", None) or step.afunc
        getter = re.fullmatch(r"operator\.itemgetter\('([^']*)'\)", repr(function))
        return [getter[1]] if getter else get_function_first_arg_dict_keys(function) or []
    if isinstance(step, Pregel):
        names = _state_keys(step)
        return ["messages"] if "messages" in names and not set(names) & set(QUESTION_NAMES) else names
    return []


def _state_keys(graph: Any) -> list[str]:
    try:
        return list(graph.get_input_jsonschema().get("properties", ()))
    except PydanticUserError:  # Before Python 3.12, pydantic refuses a `typing.TypedDict`.
        builder = getattr(graph, "builder", None)
        return list(builder.schemas[builder.input_schema]) if builder else []
