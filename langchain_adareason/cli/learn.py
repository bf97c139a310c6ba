"""`adareason train` and `adareason optimize`."""

# Typer reads each command's options from its signature, and `locals()` hands the shared ones on.
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from langchain_adareason.adv_cot.optimize import estimate_optimization, optimize_prompt
from langchain_adareason.cli import options as o
from langchain_adareason.cli.output import errors, progress, show
from langchain_adareason.evaluation.verdict import DEFAULT_MARGIN, Report
from langchain_adareason.policy.options import DEFAULT_COST_WEIGHT
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.space import ActionSpace
from langchain_adareason.policy.training import estimate_training, train_policy
from langchain_adareason.reports.terminal import report_view

Margin = Annotated[float, Option(help='The loss of accuracy that "cheaper" must rule out.')]


def train(
    data: o.Data,
    *,
    model: o.Model = None,
    out: o.Out = None,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
    prices: o.PriceList = None,
    max_retries: o.MaxRetries = None,
    max_concurrency: o.MaxConcurrency = 8,
    reply_tokens: o.ReplyTokens = None,
    seed: o.Seed = 0,
    program: o.Program = None,
    allow_tools: o.AllowTools = False,
    reward: o.RewardName = None,
    judge_model: o.JudgeModel = None,
    rubric: o.Rubric = None,
    field: o.OutputField = None,
    test_data: o.TestData = None,
    question: o.QuestionColumns = None,
    answer: o.AnswerColumn = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
    space: Annotated[str | None, Option(help="default, extended, paper, or a JSON file.")] = None,
    learner: Literal["bayesian", "reinforce"] = "bayesian",
    cost_weight: Annotated[
        float, Option(help="Accuracy to give up for saving one typical call.")
    ] = DEFAULT_COST_WEIGHT,
    margin: Margin = DEFAULT_MARGIN,
    visible_reasoning: Annotated[
        bool, Option(help="Allow actions that ask for reasoning in the reply.")
    ] = True,
    start_from: Annotated[Path | None, Option(help="Go on from this saved policy.")] = None,
    dry_run: o.DryRun = False,
    as_json: o.AsJson = False,
) -> None:
    """Learn how to ask each question. Saves the policy in OUT/policy."""
    own = {
        "space": space if space in {None, "default", "extended", "paper"} else ActionSpace.load(str(space)),
        "learner": learner,
        "cost_weight": cost_weight,
        "visible_reasoning": visible_reasoning,
        "start_from": Policy.load(start_from) if start_from else None,
    }
    _run("train", train_policy, estimate_training, locals(), own)


def optimize(
    data: o.Data,
    *,
    model: o.Model = None,
    out: o.Out = None,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
    prices: o.PriceList = None,
    max_retries: o.MaxRetries = None,
    max_concurrency: o.MaxConcurrency = 8,
    reply_tokens: o.ReplyTokens = None,
    seed: o.Seed = 0,
    program: o.Program = None,
    allow_tools: o.AllowTools = False,
    reward: o.RewardName = None,
    judge_model: o.JudgeModel = None,
    rubric: o.Rubric = None,
    field: o.OutputField = None,
    test_data: o.TestData = None,
    question: o.QuestionColumns = None,
    answer: o.AnswerColumn = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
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
    dry_run: o.DryRun = False,
    as_json: o.AsJson = False,
) -> None:
    """Improve a prompt by adv-CoT. Saves it as OUT/prompts.json."""
    given = locals()
    own = {
        name: given[name]
        for name in ("instruction", "max_length", "objective", "rounds", "parts", "feedback", "verifier")
    }
    for role in ("discriminator", "proposer", "modifier"):
        own[role] = o.model_from(name) if (name := given[f"{role}_model"]) else None
    _run("optimize", optimize_prompt, estimate_optimization, given, {**own, "frozen": frozen or []})


def _run(command: str, learn: Any, estimate: Any, given: dict[str, Any], own: dict[str, Any]) -> None:
    examples = o.examples_from(given["data"], given)
    budget, folder = o.budget_from(given), o.run_folder(command, given)
    model = o.model_from(given["model"], given["reply_tokens"])
    options = {
        **own,
        **{name: given[name] for name in ("seed", "max_concurrency", "allow_tools", "margin")},
        "budget": budget,
        "program": o.imported(given["program"]) if given["program"] else None,
        "reward": o.reward_from(given),
        "test_examples": o.examples_from(given["test_data"], given) if given["test_data"] else None,
    }
    if given["dry_run"]:
        forecast = estimate(model, examples, **options)
        show(str(forecast), forecast, as_json=given["as_json"])
        return
    with progress(command, budget.calls) as on_progress:
        report: Report = learn(model, examples, **options, run_dir=folder, on_progress=on_progress).report
    show(
        report_view(report), {"out": folder, **report.model_dump(exclude={"pairs"})}, as_json=given["as_json"]
    )
    errors.print(f"Saved in {folder}")
