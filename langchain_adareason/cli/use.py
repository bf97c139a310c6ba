"""`adareason ask` and `adareason inspect`: using what a run saved."""

from pathlib import Path
from typing import Annotated, Any

from langchain_core.messages import HumanMessage
from rich.console import Group, RenderableType
from rich.text import Text
from typer import Argument, Option

from langchain_adareason.adv_cot.prompts import Prompts
from langchain_adareason.adv_cot.runnable import AdvCoT
from langchain_adareason.cli import options as o
from langchain_adareason.cli.output import errors, show
from langchain_adareason.cli.views import history_view, table
from langchain_adareason.errors import AdaReasonError
from langchain_adareason.models.faults import describe
from langchain_adareason.policy.serving.description import describe_action, usual_choices
from langchain_adareason.policy.serving.policy import Policy
from langchain_adareason.policy.serving.runnable import AdaReasoner

Saved = Annotated[Path, Argument(help="A run's folder, a saved policy, or a prompts.json.")]
CostWeight = Annotated[float | None, Option(help="Turn the policy's trade of accuracy against cost.")]


def ask(
    saved: Saved,
    question: str,
    *,
    model: o.Model = None,
    reply_tokens: o.ReplyTokens = None,
    cost_weight: CostWeight = None,
    as_json: o.AsJson = False,
) -> None:
    """Answer a question with a saved policy or prompt."""
    learned, chat = open_saved(saved, cost_weight), o.model_from(model, reply_tokens)
    wrapper = (
        AdaReasoner(model=chat, policy=learned)
        if isinstance(learned, Policy)
        else AdvCoT(model=chat, prompts=learned)
    )
    try:
        reply = wrapper.invoke(question)
    except AdaReasonError:
        raise
    except Exception as error:
        raise AdaReasonError(f"The model did not answer. {describe(error)}") from error
    decision = reply.response_metadata.get("adareason") or reply.response_metadata["adv_cot"]
    show(
        str(reply.text),
        {"answer": reply.text, "decision": decision, "usage": reply.usage_metadata},
        as_json=as_json,
    )
    if not as_json:
        errors.print(f"({decision.get('action') or decision['strategy']})")


def inspect(
    saved: Saved,
    question: Annotated[str | None, Argument(help="Show the exact prompt for this question.")] = None,
    *,
    cost_weight: CostWeight = None,
    as_json: o.AsJson = False,
) -> None:
    """Say what a saved policy chooses, or what a saved prompt sends. Calls no model."""
    learned = open_saved(saved, cost_weight)
    view, data = _policy(learned, question) if isinstance(learned, Policy) else _prompts(learned, question)
    show(view, data, as_json=as_json)


def open_saved(path: Path, cost_weight: float | None = None) -> Policy | Prompts:
    """Whichever of the two `path` holds."""
    if (path / "prompts.json").is_file() or (path.suffix == ".json" and path.name != "policy.json"):
        return Prompts.load(path)
    policy = Policy.load(path)
    return policy if cost_weight is None else policy.with_cost_weight(cost_weight)


def _policy(policy: Policy, question: str | None) -> tuple[RenderableType, dict[str, Any]]:
    if question is not None:
        decision = policy.choose(question)
        why = (
            "This is unlike any training question, so it gets the safest action"
            if decision.unfamiliar
            else "It chooses"
        )
        prompt = decision.prompt(question)
        data = {
            "action": decision.action.name,
            "settings": decision.action.settings,
            "unfamiliar": decision.unfamiliar,
        }
        text = f"{why}: {decision.action.name}\n{describe_action(decision.action)}\n\nThe prompt:\n{prompt}"
        return text, {**data, "prompt": prompt}
    choices = usual_choices(policy)
    embedder = policy.learned.embedder if policy.learned else None
    heading = (
        f"Trained with {policy.model} and {embedder}." if embedder else "This policy always takes one action."
    )
    rows = ([c.questions, f"{c.share:.0%}", c.action, c.description] for c in choices)
    view = Group(Text(heading), table(["questions", "share", "action", "which means"], rows))
    return view, {
        "model": policy.model,
        "embedder": embedder,
        "actions": policy.space.size,
        "choices": choices,
    }


def _prompts(prompts: Prompts, question: str | None) -> tuple[RenderableType, dict[str, Any]]:
    placeholders = {name: f"{{{name}}}" for name in prompts.variables}
    messages = prompts.edit(placeholders).rewrite([HumanMessage(question or "{question}")])
    sent = "\n\n".join(f"[{message.type}]\n{message.text}" for message in messages)
    view = Group(
        history_view(prompts), Text(f"Answers are picked by: {prompts.strategy}. It sends:\n\n{sent}")
    )
    return view, {"messages": [{"role": m.type, "content": m.text} for m in messages], **prompts.model_dump()}
