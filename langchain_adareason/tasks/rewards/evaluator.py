"""An evaluator written for LangSmith or with openevals, as a reward."""

import inspect
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.fields import reference_object
from langchain_adareason.tasks.rewards.function import FunctionReward
from langchain_adareason.tasks.rewards.output import ANSWER_FIELDS, output_object, output_text

_ARGUMENTS = ("inputs", "outputs", "reference_outputs", "run", "root_run", "example", "attachments")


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

    def _call(self, output: Any, example: Example) -> Any:
        parameters = inspect.signature(self._function).parameters
        reference = reference_object(example)
        fields = (
            None if reference is None and isinstance(output, str) else output_object(output, reference or ())
        )
        given: dict[str, Any] = {"inputs": {"question": example.text, **example.variables}}
        if reference is not None:
            given |= {"outputs": fields or {}, "reference_outputs": reference}
            if fields is None:
                return None
        elif self._takes_texts(parameters):
            given |= {"outputs": output_text(output), "reference_outputs": example.answer}
        else:
            name = next(iter(fields)) if fields and len(fields) == 1 else "output"
            given["outputs"] = fields or _OneValue(name, output_text(output), {})
            given["reference_outputs"] = _OneValue(name, example.answer, example.variables)
        if parameters.keys() & {"run", "root_run", "example"}:
            given |= _run_and_example(**given)
        named = {name: value for name, value in {**given, "attachments": {}}.items() if name in parameters}
        return self._function(**self._prompt_variables(example) | named)

    def _takes_texts(self, parameters: Mapping[str, inspect.Parameter]) -> bool:
        """Those of openevals would count a dict's braces and keys as part of the text."""
        is_annotated = "outputs" in parameters and parameters["outputs"].annotation in (str, "str")
        return is_annotated or self._is_from("openevals.")

    def _prompt_variables(self, example: Example) -> dict[str, Any]:
        """A judge of openevals takes the other variables of its prompt, such as {context}, by keyword."""
        bound = {*_ARGUMENTS, *getattr(self._function, "keywords", ())}
        variables = example.variables if self._is_from("openevals.llm") else {}
        return {name: value for name, value in variables.items() if name not in bound}

    def _is_from(self, module: str) -> bool:
        function = self._function.func if isinstance(self._function, partial) else self._function
        return str(getattr(function, "__module__", "")).startswith(module)


class _OneValue(dict[str, Any]):
    """A text, under whatever key the evaluator knows it by: an example does not keep its column's name."""

    def __init__(self, name: str, value: Any, others: Mapping[str, Any]) -> None:
        super().__init__({name: value})
        self._value, self._others = value, others

    def __missing__(self, key: str) -> Any:
        other = self._others.get(f"outputs.{key}", self._others.get(key, self._value))
        return self._value if key in ANSWER_FIELDS else other

    def get(self, key: str, _default: Any = None, /) -> Any:
        return self[key]


def _run_and_example(inputs: Any, outputs: Any, reference_outputs: Any) -> dict[str, Any]:
    from langsmith import schemas

    # Validation would copy a `_OneValue` into a plain dict.
    run = schemas.Run.model_construct(
        id=uuid4(),
        trace_id=uuid4(),
        name="program",
        run_type="chain",
        start_time=datetime.now(UTC),
        inputs=inputs,
        outputs=outputs,
    )
    example = schemas.Example.model_construct(id=uuid4(), inputs=inputs, outputs=reference_outputs)
    return {"run": run, "root_run": run, "example": example}
