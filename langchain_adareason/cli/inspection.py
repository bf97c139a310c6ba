"""`adareason inspect`: what a saved policy or prompt would send."""

from collections.abc import Sequence
from typing import Annotated, Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_openai_messages
from rich.console import Group, RenderableType
from rich.text import Text
from typer import Argument

from langchain_adareason.cli import options as o
from langchain_adareason.cli.output import show, table
from langchain_adareason.cli.use import CostWeight, Saved, Variables, as_example, open_saved, tuned_in
from langchain_adareason.cli.views import history_view
from langchain_adareason.errors import BudgetExceededError, UsageError
from langchain_adareason.models.messages import question_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.policy.decision import Decision
from langchain_adareason.policy.description import (
    Sent,
    describe_action,
    outlines,
    requests_for,
    usual_choices,
)
from langchain_adareason.policy.policy import Policy
from langchain_adareason.prompting.template import BARE
from langchain_adareason.runs.inputs import ProgramFactory
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.session import dry_session
from langchain_adareason.runs.task import Task
from langchain_adareason.runs.views.changes import transcript
from langchain_adareason.tasks.example import Example

_Shown = tuple[RenderableType, dict[str, Any]]


def inspect(
    saved: Saved,
    question: Annotated[str | None, Argument(help="Show the exact request for this question.")] = None,
    *,
    program: o.ProgramName = None,
    system: o.System = None,
    system_file: o.SystemFile = None,
    variable: Variables = None,
    model: o.Model = None,
    cost_weight: CostWeight = None,
    as_json: o.AsJson = False,
) -> None:
    """Say what a saved policy chooses, or what a saved prompt sends. Calls no model."""
    learned, factory = open_saved(saved, cost_weight), o.program_from(program, system, system_file)
    if factory and question is None:
        raise UsageError("Give a QUESTION to see what your own prompt would send.")
    example = as_example(BARE if question is None else question, variable)
    first = _first_request(factory, o.model_from(model), example) if factory else None
    if isinstance(learned, Prompts):
        view, data = _prompts(learned, example, first)
    elif question is None:
        view, data = _overview(learned)
    else:
        view, data = _requests(requests_for(learned, example, first))
    show(view, data, as_json=as_json)


def _first_request(factory: ProgramFactory, model: AnyRunnable, example: Example) -> Request:
    task = Task.prepare(Program.around(model, factory), [example], {})
    try:
        return dry_session(task).first_requests([example])[0]
    except BudgetExceededError as error:
        raise UsageError("The program calls another model first, and `inspect` calls none.") from error


def _overview(policy: Policy) -> _Shown:
    choices = usual_choices(policy)
    model, embedder = (
        policy.about.model,
        policy.about.embedder if policy.needs_embeddings or tuned_in(policy) else None,
    )
    actions = policy.chooser.space.size if policy.chooser else 1
    data = {"model": model, "embedder": embedder, "actions": actions, "choices": choices}
    if policy.chooser is None:
        sent = outlines(policy)
        parts = [f"Tuned with {model}."]
        parts += [
            _with_request(each, f"{choice.description}.", len(sent))
            for each, choice in zip(sent, choices, strict=True)
        ]
        parts += ["Give a QUESTION to see the examples that go with it."] * policy.needs_embeddings
        return "\n\n".join(parts), {**data, "requests": list(map(_as_data, sent))}
    heading = f"Trained with {model} and {embedder}." if embedder else "This policy always takes one action."
    rows = ([c.questions, f"{c.share:.0%}", c.action, c.description] for c in choices)
    return Group(Text(heading), table(["questions", "share", "action", "which means"], rows)), data


def _requests(sent: Sequence[Sent]) -> _Shown:
    def chosen(decision: Decision) -> str:
        why = (
            "This is unlike any training question, so it gets the safest action"
            if decision.unfamiliar
            else "It chooses"
        )
        meaning = "" if decision.site else f"\n{describe_action(decision.action)}"
        return f"{why}: {decision.action.name}{meaning}"

    text = "\n\n".join(_with_request(each, chosen(each.decision), len(sent)) for each in sent)
    last = sent[-1].decision
    return text, {
        "action": last.action.name,
        "settings": last.action.settings,
        "unfamiliar": last.unfamiliar,
        "prompt": question_text(sent[-1].messages),
        "requests": list(map(_as_data, sent)),
    }


def _with_request(sent: Sent, opening: str, among: int) -> str:
    lines = [f"== {sent.decision.site or 'A prompt that was not tuned'} =="] * (among > 1) + [opening]
    if sent.unknown:
        lines.append(f"The real request differs from this one: {', and '.join(sent.unknown)}.")
    request = transcript(sent.messages) if sent.messages[1:] else sent.messages[0].text
    return "\n".join([*lines, "", "The prompt:", request])


def _as_data(sent: Sent) -> dict[str, Any]:
    return {
        "site": sent.decision.site,
        "action": sent.decision.action.name,
        "messages": convert_to_openai_messages(sent.messages),
        "unknown": sent.unknown,
    }


def _prompts(prompts: Prompts, example: Example, first: Request | None) -> _Shown:
    placeholders = {name: f"{{{name}}}" for name in prompts.variables}
    own: Sequence[BaseMessage] = first.messages if first else [HumanMessage(example.text)]
    messages = prompts.edit(placeholders | example.variables).rewrite(own)
    sent = f"Answers are picked by: {prompts.strategy}. It sends:\n\n{transcript(messages)}"
    data = {"messages": [{"role": m.type, "content": m.text} for m in messages], **prompts.model_dump()}
    return Group(history_view(prompts), Text(sent)), data
