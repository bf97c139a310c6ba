"""`adareason demo`: a run from start to end, on a small real model and with no key."""

from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda
from rich.console import Group, RenderableType
from rich.text import Text
from typer import Argument, Option

from langchain_adareason.cli import options as o
from langchain_adareason.cli.output import errors, progress, show, table
from langchain_adareason.cli.program import ChatProgram
from langchain_adareason.cli.views import evaluation_view, history_view, report_view
from langchain_adareason.models.budget import Budget
from langchain_adareason.papers.adareasoner.training import train_policy
from langchain_adareason.papers.adv_cot.optimize import optimize_prompt
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.runnable import AdvCoT
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.decision import Decision
from langchain_adareason.policy.description import usual_choices
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.runnable import AdaReasoner
from langchain_adareason.runs.evaluate import evaluate
from langchain_adareason.runs.verdict import explain
from langchain_adareason.tasks.demo import demo_examples
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tuning.tune import tune

_CONCURRENCY = 32
_INBOX = Path(__file__).with_name("demo_task")
_TICKET = "The vase turned up with a crack down the side."
_SUM = "A shelf holds 7 books. Maya adds 5 books and then takes 3 away. How many books are on the shelf?"
_NEXT = 'On your own data: adareason tune examples.csv --system "Your system message" --dry-run'


def demo(
    method: Annotated[Literal["tune", "adareasoner", "adv-cot"], Argument()] = "tune",
    *,
    model: o.Model = None,
    out: Annotated[
        Path | None, Option(help="Where to save the result. By default a new folder in runs/.")
    ] = None,
    max_calls: Annotated[int | None, Option(min=1, help="Cap on the calls of the learning run.")] = None,
    examples: Annotated[int, Option(min=12, max=180, help="Examples to learn from.")] = 48,
    as_json: o.AsJson = False,
) -> None:
    """See tune improve a ticket router. Needs no API key.

    `adareasoner` and `adv-cot` show one paper's method alone, on generated questions.
    """
    run, reply_tokens, program, question = {
        "tune": (_tune, 24, _router(), _TICKET),
        "adareasoner": (_adareasoner, 160, ChatProgram(""), _SUM),
        "adv-cot": (_adv_cot, 160, ChatProgram(""), _SUM),
    }[method]
    chat = o.model_from(model, reply_tokens)
    if out is None:
        Path("runs").mkdir(exist_ok=True)
        out = Path(mkdtemp(prefix=f"demo-{method}-", dir="runs"))
    view, data, wrapper = run(chat, examples, max_calls, out)
    answer = (program(wrapper) | StrOutputParser()).invoke({"question": question})
    loaded = f"prompt | {type(wrapper).__name__}(...) | StrOutputParser()"
    closing = f"\nSaved in {out}, and loaded into\n{loaded}\nQ: {question}\nA: {answer}"
    show(
        Group(view, Text(closing)),
        {**data, "out": out, "question": question, "answer": answer},
        as_json=as_json,
    )
    page = out / "held-out" / "report.html" if method == "adareasoner" else out / "report.html"
    errors.print(f"\nThe full report is {page}")
    errors.print(_NEXT)


def _router() -> ChatProgram:
    return ChatProgram.read(_INBOX / "system.txt")


def _tune(
    model: BaseChatModel, count: int, calls: int | None, out: Path
) -> tuple[RenderableType, dict[str, Any], BaseChatModel]:
    budget = Budget(calls=calls or 120)
    errors.print(
        f"Tuning a plant shop's ticket router on {count} messages, in at most {budget.calls} calls. "
        "The shop is invented, and its messages are model-written and model-labelled."
    )
    with progress("tune", budget.calls) as on_progress:
        report = tune(
            model,
            load_examples(_INBOX / "tickets.csv")[:count],
            program=_router(),
            budget=budget,
            run_dir=out,
            max_concurrency=_CONCURRENCY,
            on_progress=on_progress,
        ).report
    wrapper = AdaReasoner(model=model, policy=Policy.load(out))
    return report_view(report), {"report": report.model_dump(exclude={"pairs"})}, wrapper


def _adareasoner(
    model: BaseChatModel, count: int, calls: int | None, out: Path
) -> tuple[RenderableType, dict[str, Any], BaseChatModel]:
    examples = demo_examples(count + count * 5 // 8)
    training, held_out = examples[:count], examples[count:]
    budget = Budget(calls=calls or 96)
    errors.print(f"Training a policy on {len(training)} questions, in {budget.calls} calls.")
    with progress("training", budget.calls) as on_progress:
        options: dict[str, Any] = {"max_concurrency": _CONCURRENCY, "on_progress": on_progress}
        train_policy(model, training, budget=budget, measure=False, run_dir=out, **options)
    policy = Policy.load(out / "policy")
    smart = AdaReasoner(model=model, policy=policy)
    errors.print(f"Comparing three ways of asking on {len(held_out)} other questions.")
    methods = {"bare question": model, "step by step": _step_by_step(model, held_out), "policy": smart}
    with progress("measuring", len(methods) * len(held_out)) as options["on_progress"]:
        results = evaluate(methods, held_out, run_dir=out / "held-out", **options)
    against_steps = results.compare("step by step", "policy")
    choices = usual_choices(policy)
    view = Group(
        table(
            ["questions", "share", "the policy's action"],
            ([c.questions, f"{c.share:.0%}", c.action] for c in choices),
        ),
        evaluation_view(results),
        Text(f"policy against step by step: {explain(against_steps)}"),
    )
    verdicts = {"bare question": results.comparisons["policy"].verdict, "step by step": against_steps.verdict}
    return view, {"methods": results.methods, "policy_against": verdicts, "choices": choices}, smart


def _step_by_step(model: BaseChatModel, examples: list[Example]) -> Any:
    """The default space's own preset, told each answer's true form, which the policy has to guess."""
    action = ActionSpace.default().action("step_by_step")
    forms = {example.text: form for example, form in zip(examples, infer_forms(examples), strict=True)}
    return RunnableLambda(lambda text: Decision(action, action.edit(forms[text])).prompt(text)) | model


def _adv_cot(
    model: BaseChatModel, count: int, calls: int | None, out: Path
) -> tuple[RenderableType, dict[str, Any], BaseChatModel]:
    budget = Budget(calls=calls or 140)
    errors.print(f"Optimising a prompt on {count} questions, in {budget.calls} calls.")
    with progress("optimising", budget.calls) as on_progress:
        run = optimize_prompt(
            model,
            demo_examples(count),
            budget=budget,
            rounds=2,
            batch_size=8,
            candidates=2,
            run_dir=out,
            max_concurrency=_CONCURRENCY,
            on_progress=on_progress,
        )
    wrapper = AdvCoT(model=model, prompts=Prompts.load(out / "prompts.json"))
    data = {"report": run.report.model_dump(exclude={"pairs"}), "history": run.prompts.history}
    return Group(history_view(run.prompts), report_view(run.report)), data, wrapper
