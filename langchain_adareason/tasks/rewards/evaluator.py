"""An evaluator written for LangSmith or with openevals, as a reward."""

import inspect
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import Trajectory
from langchain_adareason.tasks.rewards.calls import final_answer
from langchain_adareason.tasks.rewards.fields import reference_object
from langchain_adareason.tasks.rewards.function import FunctionReward
from langchain_adareason.tasks.rewards.keys import Keys
from langchain_adareason.tasks.rewards.output import ANSWER_FIELDS, graded_text, output_object, output_text

_ARGUMENTS = ("inputs", "outputs", "reference_outputs", "run", "root_run", "example", "attachments")
_TRAJECTORY_KEYS = {"messages", "tool_calls"}


def is_evaluator(function: Callable[..., Any]) -> bool:
    """Whether a function names its arguments as LangSmith's evaluators do."""
    parameters = inspect.signature(function).parameters
    required = {name for name, each in parameters.items() if each.default is each.empty} - {"kwargs"}
    if "reference_outputs" in parameters:
        return True
    # (outputs, example) is also how someone may name the arguments of a plain reward function.
    is_named = parameters.keys() & {"outputs", "run", "root_run"} and required <= set(_ARGUMENTS)
    return bool(is_named) and list(parameters)[:2] != ["outputs", "example"]


class EvaluatorReward(FunctionReward):
    """Gives an evaluator the arguments that it names."""

    def _check(self, signature: inspect.Signature) -> None:
        try:
            signature.bind(**{name: None for name in _ARGUMENTS if name in signature.parameters})
        except TypeError as error:
            raise UsageError(f"An evaluator's arguments are among {_ARGUMENTS}, but: {error}.") from None

    @property
    def reads_trajectory(self) -> bool:
        return True

    def _call(self, output: Any, example: Example, trajectory: Trajectory) -> Any:
        parameters = inspect.signature(self._function).parameters
        keys, reference = Keys.read_by(self._function), reference_object(example)
        answer = output if example.tool_calls is None else final_answer(output)
        fields = (
            None if reference is None and isinstance(answer, str) else output_object(answer, reference or ())
        )
        given: dict[str, Any] = {"inputs": _inputs(example, keys)}
        if self._is_from("agentevals.", "openevals.trajectory."):
            given["outputs"] = _messages(trajectory.output, example)
            given["reference_outputs"] = _wanted_messages(example)
        elif reference is not None and fields is None and "messages" not in keys.outputs:
            return None
        elif reference is None and self._takes_texts(parameters):
            given |= {"outputs": graded_text(output, example), "reference_outputs": example.answer_text}
        elif self._is_from("openevals."):
            given |= {"outputs": fields, "reference_outputs": reference}
        else:
            name = _answer_key(example, keys, fields)
            given["outputs"] = _outputs(
                trajectory.output, fields or {name: output_text(answer)}, example, keys
            )
            given["reference_outputs"] = _reference(example, name, keys)
        if parameters.keys() & {"run", "root_run", "example"}:
            given |= _run_and_example(**given, metadata=example.source.get("metadata") or {})
        named = {name: value for name, value in {**given, "attachments": {}}.items() if name in parameters}
        return self._function(**self._prompt_variables(example, trajectory) | named)

    def _takes_texts(self, parameters: Mapping[str, inspect.Parameter]) -> bool:
        """Whether the evaluator takes plain texts. One of openevals would count a dict's keys as text."""
        is_annotated = "outputs" in parameters and parameters["outputs"].annotation in (str, "str")
        return is_annotated or self._is_from("openevals.")

    def _prompt_variables(self, example: Example, trajectory: Trajectory) -> dict[str, Any]:
        """A judge of openevals takes the other variables of its prompt, such as {context}, by keyword."""
        bound = {*_ARGUMENTS, *getattr(self._function, "keywords", ())}
        retrieved = {"context": "\n\n".join(trajectory.context)} if trajectory.context else {}
        variables = retrieved | example.variables if self._is_from("openevals.llm") else {}
        return {name: value for name, value in variables.items() if name not in bound}

    def _is_from(self, *modules: str) -> bool:
        function = self._function.func if isinstance(self._function, partial) else self._function
        return str(getattr(function, "__module__", "")).startswith(modules)


def _inputs(example: Example, keys: Keys) -> dict[str, Any]:
    own = {"question": example.text, **example.variables}
    if example.messages or "messages" in keys.inputs:
        own.setdefault("messages", example.conversation)
    real = example.source.get("inputs") or own
    return {**{key: own[key] for key in keys.inputs if key in own}, **real}


def _answer_key(example: Example, keys: Keys, fields: Mapping[str, Any] | None) -> str:
    """What the dataset calls the reference or, failing that, what the evaluator or the program does."""
    real = example.source.get("outputs") or {}
    read = [key for key in keys.reference if key in ANSWER_FIELDS or _variable(example, key) is None]
    names = [] if keys.reference.keys() & real.keys() else [key for key in read if key in keys.outputs]
    names += [key for key, value in real.items() if len(real) == 1 or str(value).strip() == example.answer]
    names += sorted(read, key=lambda key: not keys.reference[key])
    names += list(fields) if fields and len(fields) == 1 else []
    return next((name for name in names if name not in _TRAJECTORY_KEYS), "output")


def _outputs(whole: Any, answer: dict[str, Any], example: Example, keys: Keys) -> dict[str, Any]:
    """The program's own dict, or else the `answer` as one. A lone answer is also under the keys that are read."""
    is_state = isinstance(whole, Mapping) and "messages" in whole
    is_compared = keys.compares_whole or (reference_object(example) is not None and not keys.outputs)
    if isinstance(whole, Mapping) and not is_compared and (is_state or reference_object(example) is None):
        outputs = {**{key: answer[key] for key in keys.outputs if key in answer}, **whole}
    elif keys.outputs or len(answer) > 1 or reference_object(example) is not None:
        outputs = dict(answer)
    else:
        outputs = _AnyKey(answer)
    if "messages" in keys.outputs or (isinstance(whole, AIMessage) and whole.tool_calls and not is_compared):
        outputs.setdefault("messages", _messages(whole, example))
    if reference_object(example) is None and len(answer) == 1:
        for key in (key for key, is_needed in keys.outputs.items() if is_needed or key in ANSWER_FIELDS):
            outputs.setdefault(key, *answer.values())
    return outputs


def _reference(example: Example, name: str, keys: Keys) -> dict[str, Any]:
    """The dataset's own dict, or else one under the keys that the evaluator reads."""
    real, fields = example.source.get("outputs"), reference_object(example)
    if real and (not keys.reference or keys.reference.keys() & real.keys()):
        return dict(real)
    reference = dict(fields or ({name: example.answer} if example.has_answer else {}))
    if example.tool_calls is not None:
        reference["tool_calls"] = example.tool_calls
    elif fields is None and not keys.reference:
        return _AnyKey(reference)
    for key, is_needed in keys.reference.items():
        if key == "messages":
            reference.setdefault(key, _wanted_messages(example))
        elif key not in ANSWER_FIELDS and (other := _variable(example, key)) is not None:
            reference.setdefault(key, other)
        elif fields is None and example.has_answer and (is_needed or key in ANSWER_FIELDS):
            reference.setdefault(key, example.answer)
    return reference


def _variable(example: Example, key: str) -> Any:
    return example.variables.get(f"outputs.{key}", example.variables.get(key))


def _messages(whole: Any, example: Example) -> list[Any]:
    if isinstance(whole, Mapping) and "messages" in whole:
        return list(whole["messages"])
    if isinstance(whole, list) and whole and isinstance(whole[-1], BaseMessage):
        return whole
    return [*example.conversation, whole if isinstance(whole, BaseMessage) else AIMessage(output_text(whole))]


def _wanted_messages(example: Example) -> list[Any]:
    """The dataset's trajectory, or else one that makes the example's calls in one turn."""
    if real := (example.source.get("outputs") or {}).get("messages"):
        return list(real)
    calls = [{**call, "id": f"call_{place}"} for place, call in enumerate(example.tool_calls or ())]
    turns = [AIMessage("", tool_calls=calls)] if calls else []
    results = [ToolMessage("", tool_call_id=call["id"]) for call in calls]
    return [*example.conversation, *turns, *results, AIMessage(example.answer_text * example.has_answer)]


class _AnyKey(dict[str, Any]):
    """A text whose key is unknown, for an evaluator that reads it out of sight, as through a helper."""

    def __missing__(self, key: str) -> Any:
        if key in _TRAJECTORY_KEYS:
            raise KeyError(key)
        return next(iter(self.values()))

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self or key in ANSWER_FIELDS else default


def _run_and_example(inputs: Any, outputs: Any, reference_outputs: Any, metadata: Any) -> dict[str, Any]:
    from langsmith import schemas

    # Validation would copy an `_AnyKey` into a plain dict.
    run = schemas.Run.model_construct(
        id=uuid4(),
        trace_id=uuid4(),
        name="program",
        run_type="chain",
        start_time=datetime.now(UTC),
        inputs=inputs,
        outputs=outputs,
    )
    example = schemas.Example.model_construct(
        id=uuid4(), inputs=inputs, outputs=reference_outputs, metadata=metadata
    )
    return {"run": run, "root_run": run, "example": example}
