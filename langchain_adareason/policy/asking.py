"""Carrying out a decision: one call, or several when the action asks again or votes."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from langchain_adareason.models.call import Call, Plan, with_total_usage
from langchain_adareason.models.leaf import annotated
from langchain_adareason.models.messages import question_text, surround_question
from langchain_adareason.models.request import Request
from langchain_adareason.policy.reader import Decision
from langchain_adareason.tasks.forms import read_any
from langchain_adareason.tasks.vote import agreed, vote

METADATA_KEY = "adareason"
_RESAMPLING_TEMPERATURE = 0.7


def ask(request: Request, decision: Decision) -> Call | Plan[AIMessage]:
    """The calls that put `request` to the model as `decision` says."""
    action = decision.action
    before, after = decision.around(question_text(request.messages))
    note: dict[str, Any] = {
        "action": action.name,
        "choices": dict(action.cell),
        "instruction": (before.removeprefix(decision.worked_examples) + after).strip(),
        "settings": dict(action.settings),
        "unfamiliar": decision.unfamiliar,
    }
    messages = surround_question(request.messages, before, after)
    call = request.call(messages, action.model_arguments, notes={METADATA_KEY: note})
    repeats = action.procedure("attempts") > 1 or action.procedure("samples") > 1
    # A schema leaves no reply unreadable, and no one answer to vote on.
    return _repeat(call, decision) if repeats and not request.has_schema else call


def _repeat(first: Call, decision: Decision) -> Plan[AIMessage]:
    """Ask until an answer can be read or, in a vote, until two agree."""
    samples, attempts = decision.action.procedure("samples"), decision.action.procedure("attempts")
    read = decision.form.read if decision.form else read_any
    # At temperature 0 the same reply would come back.
    temperature = first.settings.get("temperature") or _RESAMPLING_TEMPERATURE
    again = replace(first, settings={**first.settings, "temperature": temperature}, fresh=True)
    replies: list[AIMessage] = []
    answers: list[str | None] = []
    while len(replies) < max(samples, attempts):
        [reply] = yield [again if replies else first]
        replies.append(reply)
        if reply.tool_calls:
            break
        answers.append(read(str(reply.text)))
        if agreed(answers) or (len(replies) >= samples and any(answers)):
            break
    chosen = replies[-1] if replies[-1].tool_calls else replies[vote(answers)]
    note = {**chosen.response_metadata[METADATA_KEY], "calls": len(replies)}
    return with_total_usage(annotated(chosen, {METADATA_KEY: note}), replies)
