"""`adareason ask`, and what it shares with the other commands that open what a run saved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.messages.ai import add_usage
from pydantic_core import to_json
from typer import Argument, Option

from langchain_adareason.cli import options as o
from langchain_adareason.cli.output import errors, show
from langchain_adareason.cli.program import ChatProgram, assigned
from langchain_adareason.errors import AdaReasonError, UsageError
from langchain_adareason.models.faults import describe
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.runnable import AdvCoT
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.runnable import AdaReasoner
from langchain_adareason.prompting.routing import require_models
from langchain_adareason.prompting.template import QUESTION, placeholders
from langchain_adareason.runs.inputs import answer_of, build_program, infer_inputs
from langchain_adareason.tasks.example import Example

Saved = Annotated[Path, Argument(help="A run's folder, a saved policy, or a prompts.json.")]
CostWeight = Annotated[float | None, Option(help="Turn the policy's trade of accuracy against cost.")]
Variables = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Another input of the prompt. May be repeated.")
]


def ask(
    saved: Saved,
    question: str,
    *,
    model: o.Model = None,
    models: o.Models = None,
    program: o.ProgramName = None,
    system: o.System = None,
    system_file: o.SystemFile = None,
    variable: Variables = None,
    reply_tokens: o.ReplyTokens = None,
    cost_weight: CostWeight = None,
    as_json: o.AsJson = False,
) -> None:
    """Answer a question with a saved policy or prompt."""
    learned, example = open_saved(saved, cost_weight), as_example(question, variable)
    factory = o.program_from(program, system, system_file)
    if factory is None and (tuned := tuned_in(learned)):
        factory = ChatProgram.recorded_in({str(saved): tuned})
    if isinstance(factory, ChatProgram) and (
        missing := sorted(placeholders(factory.template) - {QUESTION, *example.variables})
    ):
        raise UsageError(f"The prompt needs {', '.join(missing)}. Give each as --variable NAME=VALUE.")
    chat, others = o.model_from(model, reply_tokens), o.models_from(models, reply_tokens)
    chain = build_program(factory, serving(learned, chat, example.variables, others))
    decisions, usage = _Decisions(), UsageMetadataCallbackHandler()
    try:
        output = chain.invoke(infer_inputs(chain)(example), {"callbacks": [decisions, usage]})
    except AdaReasonError:
        raise
    except Exception as error:
        who = "program" if program else "model"
        raise AdaReasonError(f"The {who} did not answer. {describe(error)}") from error
    answer, total = answer_of(output, example), None
    for each in usage.usage_metadata.values():
        total = add_usage(total, each)
    decision = decisions.made[-1] if decisions.made else None
    if isinstance(output, AIMessage):
        # A reply also says which settings were applied, and how it was picked.
        decision = _decision_in(output.response_metadata) or decision
        total = output.usage_metadata if factory is None else total
    text = answer if isinstance(answer, str) else to_json(answer, fallback=str).decode()
    show(text, {"answer": answer, "decision": decision, "usage": total}, as_json=as_json)
    if not as_json:
        names = dict.fromkeys(each.get("action") or each["strategy"] for each in decisions.made)
        errors.print(f"({'; '.join(names) or 'the program never called the model'})")


def open_saved(path: Path, cost_weight: float | None = None) -> Policy | Prompts:
    """Whichever of the two `path` holds."""
    if not path.exists():
        raise UsageError(
            f"Cannot open the policy in {path}: there is no such folder. Give the one that `adareason tune` saved."
        )
    if (path / "prompts.json").is_file() or (path.suffix == ".json" and path.name != "policy.json"):
        return Prompts.load(path)
    policy = Policy.load(path)
    return policy if cost_weight is None else policy.with_cost_weight(cost_weight)


def serving(
    learned: Policy | Prompts,
    model: AnyRunnable,
    variables: dict[str, Any] | None = None,
    models: Mapping[str, AnyRunnable] | None = None,
) -> AdaReasoner | AdvCoT:
    """The chat model that asks `model` as was learned."""
    if isinstance(learned, Policy):
        require_models(learned.models, models)
        return AdaReasoner(model=model, models=models, policy=learned)
    return AdvCoT(model=model, prompts=learned, variables=variables or {})


def tuned_in(learned: Policy | Prompts) -> Policy | None:
    """The policy, if it knows the prompts that it is for."""
    return learned if isinstance(learned, Policy) and not learned.sites[0].layout.is_any_prompt else None


def as_example(question: str, variables: list[str] | None) -> Example:
    """Programs are fed examples. This one's answer is never read."""
    return Example(
        question=question, answer="unknown", variables=assigned(variables, "--variable as NAME=VALUE")
    )


class _Decisions(BaseCallbackHandler):
    """A program's parser drops the reply's metadata, so decisions are read from the trace."""

    def __init__(self) -> None:
        self.made: list[dict[str, Any]] = []

    def on_chat_model_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        if decision := _decision_in(metadata or {}):
            self.made.append(decision)


def _decision_in(metadata: dict[str, Any]) -> dict[str, Any] | None:
    return metadata.get("adareason") or metadata.get("adv_cot")
