"""Following a route: one call, or a cascade that asks the dear model only when cheap replies leave doubt."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from langchain_adareason.errors import UsageError
from langchain_adareason.models.call import Call, Plan, with_total_usage
from langchain_adareason.models.chunks import KeptReply, is_listened_to
from langchain_adareason.models.crossing import arguments_for, is_same_provider
from langchain_adareason.models.leaf import Leaf, annotated
from langchain_adareason.models.messages import last_human_index, question_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import current_scope
from langchain_adareason.models.structure import AnyRunnable, bound_kwargs, branches, client_of, map_models
from langchain_adareason.models.switchboard import NOTE
from langchain_adareason.prompting.conversation import edited
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.route import Arm, Opinion, Route

RESAMPLING_TEMPERATURE = 0.7


def require_models(names: Iterable[str], models: Mapping[str, Any] | None) -> None:
    """Raise unless `models` has each name that a policy routes to."""
    if missing := sorted(set(names) - {"", *(models or ())}):
        given = f", and was given only {', '.join(map(repr, models))}" if models else ""
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise UsageError(
            f"This policy sends questions to {', '.join(map(repr, missing))}{given}. "
            f"Pass models={{{example}}}, or --models on the command line."
        )


def follow(route: Route, call: Call, request: Request) -> Call | Plan[AIMessage]:
    """The calls that take the place of `call`, which is `request` under the rest of an edit."""
    require_models((arm.model for arm in route.arms), request.models)
    others = (client_of(request.models[arm.model]) for arm in route.arms if arm.model)
    if request.is_continued and not all(is_same_provider(each, client_of(request.model)) for each in others):
        return _call_of(Arm(is_plain=True), call, request)  # No other provider has the earlier turns.
    if (arm := _arm_of_open_loop(route, request)) is not None:
        return _call_of(arm, call, request)
    # A call of a tool is no answer to compare.
    if not route.stages or request.has_tools:
        return _call_of(route.last, call, request)
    return _cascade(route, call, request)


def released(reply: AIMessage, call: Call, request: Request) -> Plan[None]:
    """Give any listeners a reply that was held back from them."""
    if current_scope.get() is None and is_listened_to(request.config):
        yield [Call(KeptReply(reply=reply, cache=False), request.messages, notes=call.notes)]


def _cascade(route: Route, call: Call, request: Request) -> Plan[AIMessage]:
    question = question_text(request.messages)
    rated = {stage.arms[0] for stage in route.stages if stage.probability}
    replies: dict[Arm, AIMessage] = {}
    opinions: dict[Arm, Opinion] = {}
    for stage in route.stages:
        new = [arm for arm in stage.arms if arm not in replies]
        drafts = [replace(_call_of(arm, call, request, is_rated=arm in rated), is_draft=True) for arm in new]
        replies |= zip(new, (yield drafts), strict=True)
        opinions |= {arm: route.reading.opinion(question, replies[arm]) for arm in new}
        if stage.passes(opinions):
            kept = replies[stage.arms[0]]
            yield from released(kept, call, request)
            note = {**kept.response_metadata[NOTE], "calls": len(replies)}
            return with_total_usage(annotated(kept, {NOTE: note}), list(replies.values()))
    last = _call_of(route.last, call, request)
    notes = {**last.notes, NOTE: {**last.notes[NOTE], "calls": len(replies) + 1}}
    return (yield [replace(last, notes=notes, follows=tuple(replies.values()))])[0]


def _call_of(arm: Arm, call: Call, request: Request, *, is_rated: bool = False) -> Call:
    own = {
        "thinking": arm.thinking,
        "temperature": RESAMPLING_TEMPERATURE if arm.is_resampled else None,
        "logprobs": is_rated or arm.is_rated or None,
    }
    settings = {**call.settings, **{k: v for k, v in own.items() if v is not None}, **request.outer.values}
    note = {**call.notes.get(NOTE, {}), "model": arm.model, "arm": arm.model_dump(exclude_defaults=True)}
    messages, record = edited(Edit(), request) if arm.is_plain else (call.messages, call.record)
    call = replace(
        call,
        messages=messages,
        record=record,
        settings=settings,
        notes={**call.notes, NOTE: note},
        origin=client_of(request.model),
    )
    if not arm.model:
        return call
    kwargs = {name: value for name, value in call.kwargs.items() if name not in {"tools", "tool_choice"}}
    model = _with_tools(request.models[arm.model], {**bound_kwargs(request.model), **call.kwargs})
    # Each of its fallbacks gets the same arguments.
    for branch in branches(model):
        kwargs, portable = arguments_for(client_of(branch), call.origin, kwargs)
        settings = portable | settings
    return replace(call, model=model, kwargs=kwargs, settings=settings, role=arm.role)


def _with_tools(model: AnyRunnable, own: Mapping[str, Any]) -> AnyRunnable:
    """Tools that were bound below the wrapper, or passed with the call, are in the user's model's terms."""
    is_bound = bound_kwargs(model).keys() & {"tools", "ls_structured_output_format"}
    if not own.get("tools") or is_bound or isinstance(model, Leaf):
        return model
    choice = own.get("tool_choice")
    if isinstance(choice, Mapping):
        choice = choice.get("function", choice).get("name") or choice.get("type")
    chosen = {"tool_choice": "any" if choice == "required" else choice} if choice else {}
    return map_models(model, lambda bare: bare.bind_tools(own["tools"], **chosen))


def _arm_of_open_loop(route: Route, request: Request) -> Arm | None:
    """Tool results go back to the arm that asked for them. A history can be edited, so only the route's count."""
    turns = request.messages[(last_human_index(request.messages) or 0) + 1 :]
    asker = next((each for each in reversed(turns) if isinstance(each, AIMessage) and each.tool_calls), None)
    note = asker.response_metadata.get(NOTE) if asker else None
    named = note.get("arm") if isinstance(note, Mapping) else None
    return next((arm for arm in route.arms if arm.model_dump(exclude_defaults=True) == named), None)
