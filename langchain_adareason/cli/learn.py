"""`adareason tune`, `adareason train` and `adareason optimize`."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from langchain_adareason.cli.options import (
    CommandOptions,
    ModelPrices,
    Models,
    imported,
    model_from,
    models_from,
    prices_from,
    with_run_options,
)
from langchain_adareason.cli.output import errors, progress, show
from langchain_adareason.cli.program import fitted
from langchain_adareason.cli.views import report_view
from langchain_adareason.graph.result import PolicyRun
from langchain_adareason.models.introspect import model_label
from langchain_adareason.papers.adareasoner.training import estimate_training, train_policy
from langchain_adareason.papers.adv_cot.optimize import estimate_optimization, optimize_prompt
from langchain_adareason.papers.adv_cot.preset import PromptRun
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.runs.verdict import DEFAULT_MARGIN
from langchain_adareason.tasks.example import Example
from langchain_adareason.tuning import tune as tuning
from langchain_adareason.tuning.setup import CHANGEABLE

TestData = Annotated[Path | None, Option(help="Take the verdict on these examples.")]
StartFrom = Annotated[Path | None, Option(help="Go on from this saved policy.")]
Margin = Annotated[float, Option(help='The loss of accuracy that "cheaper" must rule out.')]


@with_run_options
def tune(
    options: CommandOptions,
    *,
    proposer: Annotated[
        str | None, Option(help="A stronger model to write the rules. By default --model.")
    ] = None,
    change: Annotated[
        list[str] | None,
        Option(help=f"Change only: {', '.join(CHANGEABLE)}. May be repeated, or a list with commas."),
    ] = None,
    cost_weight: Annotated[
        float | None,
        Option(
            help="Accuracy that one untouched call's cost is worth. By default none is traded for a saving."
        ),
    ] = None,
    metric: Annotated[
        str | None, Option(help="What counts: accuracy, macro_f1, kappa, or MODULE:NAME.")
    ] = None,
    must_keep: Annotated[
        list[str] | None, Option(metavar="ID", help="An example that may not break. May be repeated.")
    ] = None,
    models: Models = None,
    model_prices: ModelPrices = None,
    max_loss: Annotated[
        float | None, Option(help="Accuracy to give up at most for a smaller bill, such as 0.02.")
    ] = None,
    unlabelled: Annotated[
        Path | None,
        Option(help="Questions without answers, such as a log. If you have no answers, give DATA again."),
    ] = None,
    feedback: Annotated[
        str | None, Option(help="Read DATA as logs, by this key or column of feedback.")
    ] = None,
    teacher: Annotated[
        str | None, Option(help="A stronger model to write references for --unlabelled.")
    ] = None,
    start_from: StartFrom = None,
    portable: Annotated[bool, Option("--portable", help="Find only what a plain prompt can hold.")] = False,
    test_data: TestData = None,
    margin: Annotated[
        float | None,
        Option(help='The loss of accuracy that "cheaper" must rule out: 0.05, or a larger --max-loss.'),
    ] = None,
) -> None:
    """Find the examples and rules that improve your prompt. Start here.

    Give your prompt as --system, --system-file or --program. Add --dry-run to see the cost first. Saves the
    policy in OUT/policy, and the report as OUT/report.html.
    """
    own = {
        "proposer": model_from(proposer) if proposer else None,
        "change": [name.strip() for each in change for name in each.split(",")] if change else None,
        "cost_weight": cost_weight,
        "metric": imported(metric) if metric and ":" in metric else metric,
        "must_keep": must_keep or None,
        "models": (others := models_from(models, options.reply_tokens)),
        "budget": options.budget().model_copy(update={"prices_by_model": prices_from(model_prices, others)}),
        "max_loss": max_loss,
        "teacher": model_from(teacher) if teacher else None,
        "start_from": Policy.load(start_from) if start_from else None,
        "portable": portable,
        "unlabelled": options.examples(unlabelled, is_labelled=False) if unlabelled else None,
        **({} if margin is None else {"margin": margin}),
    }
    if not (options.program or options.system_file) and options.system is None:
        errors.print("With no --system, --system-file or --program, the model gets only what the file holds.")
    examples = [] if unlabelled == options.data else options.examples(feedback=feedback or None)
    _run("tune", tuning.tune, tuning.estimate_tuning, options, test_data, own, examples, models or ())


@with_run_options
def train(
    options: CommandOptions,
    *,
    test_data: TestData = None,
    space: Annotated[str | None, Option(help="default, extended, paper, or a JSON file.")] = None,
    learner: Literal["bayesian", "reinforce"] = "bayesian",
    cost_weight: Annotated[
        float | None, Option(help="Accuracy to give up for saving one typical call. By default none.")
    ] = None,
    margin: Margin = DEFAULT_MARGIN,
    visible_reasoning: Annotated[
        bool, Option(help="Allow actions that ask for reasoning in the reply.")
    ] = True,
    start_from: StartFrom = None,
) -> None:
    """Choose each question's instruction and settings, by AdaReasoner alone.

    `adareason tune` usually gains more. Saves the policy in OUT/policy.
    """
    own = {
        "space": space if space in {None, "default", "extended", "paper"} else ActionSpace.load(str(space)),
        "learner": learner,
        "cost_weight": cost_weight,
        "visible_reasoning": visible_reasoning,
        "start_from": Policy.load(start_from) if start_from else None,
        "margin": margin,
    }
    _run("train", train_policy, estimate_training, options, test_data, own)


@with_run_options
def optimize(
    options: CommandOptions,
    *,
    test_data: TestData = None,
    instruction: Annotated[str | None, Option(help="The instruction to start from.")] = None,
    frozen: Annotated[
        list[str] | None, Option(help="A part of it to keep word for word. May be repeated.")
    ] = None,
    max_length: Annotated[int | None, Option(help="Most characters in an instruction.")] = None,
    objective: Literal["default", "paper", "adv-icl"] = "default",
    rounds: int = 3,
    parts: Literal["both", "instruction", "demonstrations"] = "both",
    feedback: Annotated[bool, Option(help="Have the proposer advise the modifier.")] = True,
    verifier: Annotated[
        bool, Option(help="Measure the verifier, and use it where the objective says.")
    ] = True,
    discriminator_model: Annotated[str | None, Option(help="By default --model.")] = None,
    proposer_model: Annotated[str | None, Option(help="By default --model.")] = None,
    modifier_model: Annotated[str | None, Option(help="By default the proposer's.")] = None,
    margin: Margin = DEFAULT_MARGIN,
) -> None:
    """Improve an instruction, by adv-CoT alone.

    `adareason tune` usually gains more. Saves the prompt as OUT/prompts.json.
    """
    roles = {"discriminator": discriminator_model, "proposer": proposer_model, "modifier": modifier_model}
    own = {
        **{role: model_from(name) for role, name in roles.items() if name},
        "instruction": instruction,
        "frozen": frozen or [],
        "max_length": max_length,
        "objective": objective,
        "rounds": rounds,
        "parts": parts,
        "feedback": feedback,
        "verifier": verifier,
        "margin": margin,
    }
    _run("optimize", optimize_prompt, estimate_optimization, options, test_data, own)


def _run(
    command: str,
    learn: Callable[..., PolicyRun[Any] | PromptRun],
    estimate: Callable[..., Estimate],
    options: CommandOptions,
    test_data: Path | None,
    own: dict[str, Any],
    examples: list[Example] | None = None,
    models: Sequence[str] = (),
) -> None:
    examples = options.examples() if examples is None else examples
    budget, folder = own.get("budget") or options.budget(), options.folder(command)
    model = options.chat_model()
    tests = options.examples(test_data) if test_data else None
    arguments = {
        **own,
        "seed": options.seed,
        "max_concurrency": options.max_concurrency,
        **options.tools(),
        "redact": not options.no_redact,
        "budget": budget,
        "program": fitted(options.program_factory(), [*examples, *(tests or ())]),
        "reward": options.grader(),
        "test_examples": tests,
    }
    if options.dry_run:
        forecast = estimate(model, examples, **arguments)
        show(str(forecast), forecast, as_json=options.as_json)
        step = (
            "run the same command without --dry-run"
            if forecast.verdict_examples
            else "raise --max-calls, or add examples"
        )
        errors.print(f"Next: {step}.")
        return
    if command == "tune":
        errors.print(
            f"Tuning on {model_label(model)} takes up to {estimate(model, examples, **arguments).cost}"
        )
    with progress(command, budget.calls) as on_progress:
        report = learn(model, examples, **arguments, run_dir=folder, on_progress=on_progress).report
    show(
        report_view(report), {"out": folder, **report.model_dump(exclude={"pairs"})}, as_json=options.as_json
    )
    errors.print(f"Saved in {folder}. The full report is {folder / 'report.html'}")
    errors.print(f"Next: {_asking(command, folder, options, models)}")


def _asking(command: str, folder: Path, options: CommandOptions, models: Sequence[str]) -> str:
    """The command that tries what was saved, on the same model and prompt."""
    given = {"--model": options.model, "--program": options.program, "--system-file": options.system_file}
    given["--system"] = None if command == "tune" else options.system  # A tuned policy records it.
    flags = [str(word) for flag, value in given.items() if value for word in (flag, value)]
    flags += [word for each in models for word in ("--models", each)]
    return shlex.join(["adareason", "ask", str(folder), "A question", *flags])
