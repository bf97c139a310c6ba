"""Options that several commands share, and how their text becomes objects."""

import importlib
import sys
from pathlib import Path
from typing import Annotated, Any

from langchain_core.language_models import BaseChatModel
from typer import Argument, Option

from langchain_adareason.errors import UsageError
from langchain_adareason.evaluation.task import DEFAULT_BUDGET
from langchain_adareason.models.budget import Budget, Prices
from langchain_adareason.models.faults import describe
from langchain_adareason.models.names import default_model_name, load_model
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.rewards import JudgeReward, RewardLike, RuleReward

Data = Annotated[Path, Argument(help="Examples: CSV, TSV, JSON, JSON Lines, xlsx or Parquet.")]
Model = Annotated[
    str | None, Option(help="local, local:NAME, or PROVIDER:NAME. By default ADAREASON_MODEL, or local.")
]
ReplyTokens = Annotated[int | None, Option(min=1, help="The model's own limit on the length of a reply.")]
Out = Annotated[
    Path | None, Option(help="The run's folder. By default runs/COMMAND-DATA. Reuse it to resume.")
]
MaxCalls = Annotated[int | None, Option(min=1, help="Cap on all model calls.")]
MaxTokens = Annotated[int | None, Option(min=1, help="Cap on all input and output tokens.")]
MaxDollars = Annotated[float | None, Option(help="Cap on dollars. Needs --prices.")]
MaxRetries = Annotated[int | None, Option(min=0, help="Cap on retried and lost calls.")]
PriceList = Annotated[
    tuple[float, float] | None, Option("--prices", metavar="IN OUT", help="Dollars per million tokens.")
]
MaxConcurrency = Annotated[int, Option(min=1, help="Most model calls at once.")]
Seed = Annotated[int, Option(min=0)]
Program = Annotated[
    str | None, Option(metavar="MODULE:NAME", help="A function that builds your chain around a model.")
]
AllowTools = Annotated[
    bool, Option("--allow-tools", help="Consent to running the program's tools many times.")
]
RewardName = Annotated[
    str | None, Option("--reward", help="rule, entailment, deberta, judge, or MODULE:NAME.")
]
JudgeModel = Annotated[str | None, Option(help="The model for --reward judge. By default --model.")]
Rubric = Annotated[str | None, Option(help="What --reward judge takes as correct.")]
OutputField = Annotated[str | None, Option("--field", help="The field of a structured output to grade.")]
TestData = Annotated[Path | None, Option(help="Take the verdict on these examples.")]
QuestionColumns = Annotated[
    list[str] | None, Option("--question", help="The question's column. May be repeated.")
]
AnswerColumn = Annotated[str | None, Option("--answer", help="The answer's column.")]
Encoding = Annotated[str | None, Option(help="Of a text file, where it is guessed wrongly.")]
Delimiter = Annotated[str | None, Option(help="Of a CSV file, where it is guessed wrongly.")]
Sheet = Annotated[str | None, Option(help="Of a workbook.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate the cost, and call no model.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def imported(path: str) -> Any:
    """The object `MODULE:NAME`. The module may be in the working directory."""
    module, _, name = path.partition(":")
    if not name:
        raise UsageError(f"Give {path!r} as MODULE:NAME, such as my_app:program.")
    if "" not in sys.path:
        sys.path.insert(0, "")
    try:
        return getattr(importlib.import_module(module.removesuffix(".py").replace("/", ".")), name)
    except Exception as error:
        raise UsageError(f"Cannot import {path}: {describe(error)}") from error


def model_from(name: str | None, reply_tokens: int | None = None) -> BaseChatModel:
    """The named model, or the default one."""
    return load_model(name or default_model_name(), max_tokens=reply_tokens)


def examples_from(path: Path, given: dict[str, Any]) -> list[Example]:
    """A file's examples, read with the command's options."""
    return load_examples(
        path,
        **{name: given[name] or None for name in ("question", "answer", "encoding", "delimiter", "sheet")},
    )


def budget_from(given: dict[str, Any], default: Budget = DEFAULT_BUDGET) -> Budget:
    """The caps that were given, or else the default's."""
    caps = {
        name: given[f"max_{name}"]
        for name in ("calls", "tokens", "dollars")
        if given[f"max_{name}"] is not None
    }
    prices = Prices(input=given["prices"][0], output=given["prices"][1]) if given["prices"] else None
    if "dollars" in caps and prices is None:
        raise UsageError("--max-dollars needs --prices IN OUT, in dollars per million tokens.")
    return Budget(**(caps or default.caps), retries=given["max_retries"], prices=prices)


def reward_from(given: dict[str, Any]) -> RewardLike:
    """The reward that --reward and its companions describe."""
    name, field = given["reward"], given["field"]
    if name == "judge":
        rubric = {"rubric": given["rubric"]} if given["rubric"] else {}
        return JudgeReward(model_from(given["judge_model"] or given["model"]), field=field, **rubric)
    if given["judge_model"] or given["rubric"]:
        raise UsageError("--judge-model and --rubric go with --reward judge.")
    if field and name not in {None, "rule"}:
        raise UsageError("--field goes with --reward rule or judge. For another, use --reward MODULE:NAME.")
    reward: RewardLike = RuleReward(field) if field else imported(name) if name and ":" in name else name
    return reward


def run_folder(command: str, given: dict[str, Any]) -> Path:
    """The same command gives the same folder, and so resumes."""
    folder: Path = given["out"] or Path("runs", f"{command}-{given['data'].stem}")
    return folder
