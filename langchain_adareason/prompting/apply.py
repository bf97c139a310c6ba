"""The one function that applies an edit, in training and in serving alike."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from langchain_adareason.models.call import Call, Plan, with_total_usage
from langchain_adareason.models.descriptions import DESCRIPTIONS
from langchain_adareason.models.leaf import Leaf, annotated, unstreamed
from langchain_adareason.models.messages import last_human_index, question_text, reply_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable, bare_model, bound_kwargs, map_models
from langchain_adareason.prompting.calibration import SETTINGS, Calibration
from langchain_adareason.prompting.conversation import edited
from langchain_adareason.prompting.edit import Edit, Procedure
from langchain_adareason.prompting.grounding import Grounding
from langchain_adareason.prompting.routing import RESAMPLING_TEMPERATURE, follow, released
from langchain_adareason.prompting.vote import agreed, pick


def apply(
    edit: Edit,
    request: Request,
    notes: Mapping[str, Mapping[str, Any]] | None = None,
    verifier: AnyRunnable | None = None,
    earlier: Sequence[Edit] = (),
) -> Call | Plan[AIMessage]:
    """The calls that put `request` to the model as `edit` says.

    Args:
        edit: How to change the request.
        request: What the caller asked.
        notes: Metadata for the trace and the reply. Each note is told how a procedure picked its reply.
        verifier: The model that plays the procedure's judge.
        earlier: The edits of the conversation's earlier questions.
    """
    if edit.needs_question and last_human_index(request.messages) is None:
        edit = Edit()
    messages, record = edited(edit, request, earlier)
    settings = edit.settings | ({DESCRIPTIONS: edit.descriptions} if edit.descriptions else {})
    call = replace(request.call(messages, settings, notes=notes), record=record)
    if edit.route:
        return follow(edit.route, call, request)
    procedure = edit.procedure
    if procedure is None or (procedure.skips_schemas and request.has_schema):
        if edit.calibration:
            return _calibrated(call, request, edit.calibration)
        # What a provider keeps of a conversation may be the source of a value.
        return (
            _grounded(call, request, edit.grounding) if edit.grounding and not request.is_continued else call
        )
    return _ask_and_pick(call, request, procedure, verifier or request.model)


def _grounded(call: Call, request: Request, grounding: Grounding) -> Plan[AIMessage]:
    [reply] = yield [replace(call, model=map_models(call.model, unstreamed))]
    reply = grounding.applied(reply, request.messages)
    yield from released(reply, call, request)
    return reply


def _calibrated(call: Call, request: Request, calibration: Calibration) -> Plan[AIMessage]:
    first = bare_model(call.model)
    # No label may be streamed that is then changed.
    model = map_models(
        call.model, lambda each: unstreamed(each) if each is first else _Fallback(unstreamed(each))
    )
    own = (bound_kwargs(call.model) | dict(call.kwargs)).get("top_logprobs") or getattr(
        first, "top_logprobs", None
    )
    settings = {**SETTINGS, "top_logprobs": max(own or 0, SETTINGS["top_logprobs"]), **call.settings}
    [reply] = yield [replace(call, model=model, settings=settings)]
    is_an_action = request.has_tools and reply.tool_calls and not request.has_schema
    reply = reply if is_an_action else calibration.applied(reply)
    yield from released(reply, call, request)
    return reply


class _Fallback(Leaf):
    """Offsets are those of one model, so another's reply comes without its log-probabilities."""

    def invoke(self, *args: Any, **kwargs: Any) -> AIMessage:
        return annotated(super().invoke(*args, **kwargs), {"logprobs": None})

    async def ainvoke(self, *args: Any, **kwargs: Any) -> AIMessage:
        return annotated(await super().ainvoke(*args, **kwargs), {"logprobs": None})


def _ask_and_pick(
    first: Call, request: Request, procedure: Procedure, verifier: AnyRunnable
) -> Plan[AIMessage]:
    question = question_text(request.messages)
    # At temperature 0 the same reply would come back.
    temperature = first.settings.get("temperature") or RESAMPLING_TEMPERATURE
    again = replace(first, settings={**first.settings, "temperature": temperature}, fresh=True)
    replies: list[AIMessage] = []
    answers: list[str | None] = []
    while count := _still_to_draw(procedure, answers):
        # An agent's turn may be a tool call, which is no answer to compare, so its first reply comes alone.
        drawn = yield [again] * count if replies else [first] * (1 if request.has_tools else count)
        replies += drawn
        if len(drawn) == 1 and drawn[0].tool_calls and (request.has_tools or not request.has_schema):
            return _noted(drawn[0], first, replies, {"paths": len(replies)})
        answers += [procedure.read(question, reply_text(reply)) for reply in drawn]
    facts: dict[str, Any] = {"paths": len(replies), "answers": answers}
    ratings: list[AIMessage] = []
    if procedure.judge:
        judgements, ratings = yield from procedure.judge.rate(
            verifier, [(question, reply_text(r)) for r in replies]
        )
        facts["confidences"] = [judgement.probability if judgement else None for judgement in judgements]
        facts["confidence_from"] = sorted({judgement.method for judgement in judgements if judgement})
        if not any(judgements):
            warnings.warn(
                "The verifier gave no readable verdict, so a plain vote chose the answer.", stacklevel=2
            )
    facts["chosen"] = pick(procedure.strategy, answers, facts.get("confidences", []))
    return _noted(replies[facts["chosen"]], first, [*replies, *ratings], facts)


def _still_to_draw(procedure: Procedure, answers: list[str | None]) -> int:
    drawn = len(answers)
    if drawn < procedure.at_once:
        return procedure.at_once - drawn
    is_settled = agreed(answers) or (drawn >= procedure.samples and any(answers))
    return int(not is_settled and drawn < max(procedure.samples, procedure.attempts))


def _noted(reply: AIMessage, call: Call, paid: list[AIMessage], facts: Mapping[str, Any]) -> AIMessage:
    notes = {name: {**reply.response_metadata[name], **facts, "calls": len(paid)} for name in call.notes}
    return with_total_usage(annotated(reply, notes), paid)
