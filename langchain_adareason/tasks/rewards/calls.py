"""Finding the tool calls in a program's output, and grading them against those that are wanted."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from pydantic import BaseModel

from langchain_adareason.models.messages import last_human_index
from langchain_adareason.tasks.example import Example, ToolCall, calls_text
from langchain_adareason.tasks.rewards.base import Grade
from langchain_adareason.tasks.rewards.comparison import FieldComparison, as_fields, jsonable

CALL_KEYS = {"name", "args", "id", "type"}


def calls_in(output: Any) -> list[ToolCall]:
    """The calls made after the last human turn, but an agent's call that returns its structured response.

    The output is an agent's state, messages, or what a tool parser returns. Arguments that are no valid JSON
    are kept as text, under the name "invalid JSON".
    """
    if (turns := _turns(output)) is None:
        return [call for each in (output if isinstance(output, list) else [output]) if (call := _call(each))]
    calls: list[ToolCall] = []
    for turn in turns:
        if isinstance(turn, AIMessage):
            calls += [ToolCall(name=call["name"], args=jsonable(call["args"])) for call in turn.tool_calls]
            calls += [
                ToolCall(name=call["name"] or "", args={"invalid JSON": call["args"] or "?"})
                for call in turn.invalid_tool_calls
            ]
    schemas = _schemas(turns, output.get("structured_response") if isinstance(output, Mapping) else None)
    return [call for call in calls if call["name"] not in schemas]


def final_answer(output: Any) -> Any:
    """What a whole output says, apart from its calls."""
    if isinstance(output, Mapping) and output.get("structured_response") is not None:
        return output["structured_response"]
    if is_with_raw(output):
        return output["parsed"]
    turns = _turns(output)
    return output if turns is None else "".join(turn.text for turn in turns[-1:])


def parsed_object(output: Any, tools: Collection[str] = ()) -> Any:
    """The object that `with_structured_output` gave, or None. An instance of one of `tools` is a call."""
    output = output["parsed"] if is_with_raw(output) else output
    if as_fields(output) is None or _turns(output) is not None:
        return None
    if (call := _call(output)) is None:
        return output
    is_tool = isinstance(output, Mapping) or call["name"].casefold() in map(str.casefold, tools)
    return None if is_tool else output


def grade_calls(output: Any, example: Example, tools: Collection[str] = ()) -> Grade:
    """1 where the output makes each of the example's calls, in any order, and no other."""
    wanted, made = list(example.tool_calls or ()), calls_in(output)
    if parsed_object(output, tools) is not None and example.has_answer:
        made = []
    elif not (made or example.has_answer) and _turns(output) is None:
        # A parser for one tool gives its arguments alone.
        name = wanted[0]["name"] if wanted else "a tool"
        objects = output if isinstance(output, list) else [output]
        made = [ToolCall(name=name, args=jsonable(each)) for each in objects if isinstance(each, Mapping)]
    comparison = FieldComparison(is_call=True).of(output, example.question)
    reference = {name: value for call in wanted for name, value in call["args"].items()}
    normal = [
        ToolCall(name=call["name"], args=comparison.normal(comparison.graded(call["args"], reference)))
        for call in made
    ]
    faults = _faults(made, wanted, comparison)
    answer = calls_text(sorted(normal, key=lambda call: calls_text([call])))
    return Grade(score=float(not faults), answer=answer, feedback=" ".join(faults))


def grade_whole(
    output: Any, example: Example, grade_answer: Callable[[Any], Grade], tools: Collection[str] = ()
) -> Grade:
    """The calls by rule, and the answer by `grade_answer`. Where an example has both, both must hold."""
    if example.tool_calls is None:
        return grade_answer(output)
    calls = grade_calls(output, example, tools)
    if not example.has_answer:
        is_silent = (
            calls.score and not example.tool_calls and output != [] and final_answer(output) in (None, "")
        )
        return Grade(score=0.0, readable=False) if is_silent else calls
    said = grade_answer(final_answer(output))
    return Grade(
        score=calls.score * said.score,
        readable=said.readable or not calls.score,
        answer=f"{calls.answer}\n{said.answer or ''}".strip(),
        feedback=f"{calls.feedback} {said.feedback}".strip(),
    )


def _faults(made: list[ToolCall], wanted: list[ToolCall], comparison: FieldComparison) -> list[str]:
    def differences(call: ToolCall, right: ToolCall) -> list[str]:
        return list(comparison.faults(call["args"], right["args"]).values())

    extra, unmet, faults = list(made), [], []
    for right in wanted:
        same = [call for call in extra if call["name"] == right["name"] and not differences(call, right)]
        if same:
            extra.remove(same[0])
        else:
            unmet.append(right)
    for right in unmet:
        if alike := [call for call in extra if call["name"] == right["name"]]:
            nearest = min(alike, key=lambda call: len(differences(call, right)))
            extra.remove(nearest)
            faults += [f"In {right['name']}, {fault}" for fault in differences(nearest, right)]
        else:
            faults.append(f"The call {calls_text([right]):.300} is missing.")
    for call in extra:
        fault = "is repeated" if made.count(call) > 1 and call in wanted else "should not be made"
        faults.append(f"The call {calls_text([call]):.300} {fault}.")
    return list(dict.fromkeys(faults))


def is_with_raw(output: Any) -> bool:
    """Whether an output comes from `with_structured_output(..., include_raw=True)`."""
    return isinstance(output, Mapping) and output.keys() == {"raw", "parsed", "parsing_error"}


def _turns(output: Any) -> list[BaseMessage] | None:
    """The messages after the last human one, or None where the output holds no messages."""
    if isinstance(output, Mapping):
        output = output["raw"] if is_with_raw(output) else output.get("messages")
    given = [output] if isinstance(output, BaseMessage) else output
    if not (isinstance(given, list | tuple) and given and all(map(_is_message, given))):
        return None
    messages = convert_to_messages(given)
    question = last_human_index(messages)
    return messages if question is None else messages[question + 1 :]


def _is_message(value: Any) -> bool:
    if isinstance(value, Mapping):
        return "content" in value and value.get("role") in ("system", "user", "assistant", "tool")
    return isinstance(value, BaseMessage)


def _schemas(turns: list[BaseMessage], response: Any) -> set[str]:
    """The tools that stand for an agent's response format."""
    results = [turn for turn in turns if isinstance(turn, ToolMessage)]
    names = {each.name or "" for each in results if each.text.startswith("Returning structured response:")}
    if (fields := as_fields(response)) is None:
        return names
    # That wording can be changed, but the call is always in the last reply, and answered first.
    replies = [turn for turn in turns if isinstance(turn, AIMessage)]
    last = {call["id"]: call for reply in replies[-1:] for call in reply.tool_calls}
    answered = [last[each.tool_call_id] for each in results if each.tool_call_id in last]
    names |= {call["name"] for call in answered[:1] if call["args"] and call["args"].keys() <= fields.keys()}
    return names if isinstance(response, Mapping) else names | {_name(response)}


def _name(instance: Any) -> str:
    return str(getattr(instance, "model_config", {}).get("title") or type(instance).__name__)


def _call(parsed: Any) -> ToolCall | None:
    if isinstance(parsed, BaseModel):
        sent = parsed.model_dump(by_alias=True, exclude_unset=True)
        return ToolCall(name=_name(parsed), args=jsonable(sent))
    if not (isinstance(parsed, Mapping) and parsed.keys() <= CALL_KEYS):
        return None
    # JsonOutputToolsParser gives the tool's name as "type".
    name, args = parsed.get("name") or parsed.get("type"), parsed.get("args")
    return ToolCall(name=str(name), args=jsonable(args)) if name and isinstance(args, Mapping) else None
