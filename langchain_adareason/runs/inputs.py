"""Feeding an example to the user's chain or agent, and finding the answer in what it returns."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, convert_to_messages
from langchain_core.prompts import BasePromptTemplate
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
from langchain_adareason.models.structure import AnyRunnable, bare_model
from langchain_adareason.tasks.chats import turns_of
from langchain_adareason.tasks.context import is_within, system_prompt, variable_text, with_context
from langchain_adareason.tasks.example import Example

ProgramFactory = Callable[[Any], Any]
"""Builds the user's chain or agent around a chat model."""
Inputs = Callable[[Example], Any]
"""Makes a program's input from an example."""

WITH_CONTEXT = "adareason:with_context"
"""Tags a prompt whose {question} takes the passages that go with it, as a bare model does."""

_QUESTION_NAMES = ("question", "input", "query")


def build_program(program: ProgramFactory | None, llm: AnyRunnable) -> AnyRunnable:
    """The user's program around `llm`. Without one, the question goes straight to the model."""
    if program is None:
        return llm
    if isinstance(program, Runnable) or not callable(program):
        raise UsageError(
            "`program` must be a function that builds your chain around a model, "
            "such as `lambda llm: prompt | llm | parser`, not the chain itself."
        )
    try:
        built = program(llm)
    except AdaReasonError:
        raise
    except Exception as error:
        raise UsageError(f"`program` could not build its chain: {describe(error)}") from error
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
        return lambda example: _messages(system_prompt(example), with_context(example, placed))
    if is_bare(runnable):
        return lambda example: {"question": with_context(example, placed)}
    if _takes_text(first):
        return lambda example: example.text
    names = _input_names(runnable)
    if not names and isinstance(first, RunnableAssign):
        # Its functions may tidy the question under the very key that they assign.
        assigned = list(first.mapper.steps__)
        return lambda example: dict.fromkeys(assigned, example.text) | _named_inputs(example, [])
    if names:
        required = isinstance(first, BasePromptTemplate)
        return lambda example: _named_inputs(example, names, required=required)
    return lambda example: _named_inputs(example, []) if example.variables else example.text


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
        return output.tool_calls[0]["args"]
    if isinstance(output, BaseMessage):
        return str(output.text)
    return str(output) if isinstance(output, str) else output


def _messages(system: str, question: str) -> str | list[BaseMessage]:
    return [SystemMessage(system), HumanMessage(question)] if system else question


def _conversation(example: Example) -> list[BaseMessage]:
    history = example.variables.get("history")
    earlier = [(turn.role, turn.text) for turn in turns_of(history) if turn.role != "tool" and turn.text]
    return [*convert_to_messages(earlier), HumanMessage(example.text)]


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
        return ["messages"] if "messages" in names and not set(names) & set(_QUESTION_NAMES) else names
    return []


def _state_keys(graph: Any) -> list[str]:
    try:
        return list(graph.get_input_jsonschema().get("properties", ()))
    except PydanticUserError:  # Before Python 3.12, pydantic refuses a `typing.TypedDict`.
        builder = getattr(graph, "builder", None)
        return list(builder.schemas[builder.input_schema]) if builder else []


def _named_inputs(example: Example, names: list[str], *, required: bool = False) -> dict[str, Any]:
    values = dict(example.variables)
    by_case = {name.casefold(): value for name, value in values.items()}
    values |= {
        name: by_case[name.casefold()] for name in names if name not in values and name.casefold() in by_case
    }
    missing = [name for name in names if name not in values]
    named = [name for name in missing if name in _QUESTION_NAMES]
    # The one input that no variable supplies is the question, whatever the prompt calls it.
    target = next(iter(named or (missing if len(missing) == 1 else [])), "question")
    values[target] = _conversation(example) if target == "messages" else example.text
    if required and (absent := [name for name in names if name not in values]):
        if braces := [name for name in absent if name.strip().startswith(('"', "'"))]:
            raise UsageError(
                f"The prompt takes {braces[0]} for a variable. Write braces that are text as {{{{ }}}}."
            )
        raise UsageError(
            f"The program needs {absent}, which example {example.label} lacks; it has {list(example.variables)}. "
            "Add them to the example's "
            "`variables` (as columns of its file), or pass inputs=lambda example: {...}."
        )
    return {name: values[name] for name in names} if required or names == ["messages"] else values
