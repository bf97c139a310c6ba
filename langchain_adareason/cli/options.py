"""Options that several commands share, and how their text becomes objects."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from langchain_core.language_models import BaseChatModel
from typer import Argument, Option

from langchain_adareason.cli.first_example import first_example
from langchain_adareason.cli.output import errors
from langchain_adareason.cli.program import ChatProgram, assigned
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Budget, Prices
from langchain_adareason.models.faults import describe
from langchain_adareason.models.gate import DEFAULT_CONCURRENCY
from langchain_adareason.models.names import default_model_name, load_model
from langchain_adareason.runs.inputs import ProgramFactory
from langchain_adareason.runs.options import GradingOptions
from langchain_adareason.runs.task import DEFAULT_BUDGET
from langchain_adareason.runs.tools.rules import ToolRules
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.rewards.prepare import RewardLike
from langchain_adareason.tasks.rewards.rule import RuleReward

Model = Annotated[
    str | None, Option(help="local, local:NAME, or PROVIDER:NAME. By default ADAREASON_MODEL, or local.")
]
Models = Annotated[
    list[str] | None,
    Option(metavar="NAME=MODEL", help="Another model that may answer, and its name. May be repeated."),
]
ModelPrices = Annotated[
    list[str] | None,
    Option(metavar="NAME=IN,OUT", help="Dollars per million tokens, for one of --models. May be repeated."),
]
ReplyTokens = Annotated[int | None, Option(min=1, help="The model's own limit on the length of a reply.")]
ProgramName = Annotated[
    str | None, Option(metavar="MODULE:NAME", help="A function that builds your chain around a model.")
]
System = Annotated[str | None, Option(help="Your system message, in place of --program.")]
SystemFile = Annotated[Path | None, Option(help="A text file that holds your system message.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


@dataclass(frozen=True, kw_only=True)
class CommandOptions:
    """Of every command that runs a model over a file of examples."""

    data: Annotated[Path, Argument(help="Examples: CSV, TSV, JSON, JSON Lines, YAML, xlsx or Parquet.")]
    model: Model = None
    out: Annotated[
        Path | None, Option(help="The run's folder. By default runs/COMMAND-DATA. Reuse it to resume.")
    ] = None
    max_calls: Annotated[int | None, Option(min=1, help="Cap on all model calls.")] = None
    max_tokens: Annotated[int | None, Option(min=1, help="Cap on all input and output tokens.")] = None
    max_dollars: Annotated[float | None, Option(min=0, help="Cap on dollars. Needs --prices.")] = None
    prices: Annotated[
        tuple[float, float] | None, Option(metavar="IN OUT", help="Dollars per million tokens.")
    ] = None
    max_retries: Annotated[int | None, Option(min=0, help="Cap on retried and lost calls.")] = None
    max_concurrency: Annotated[int, Option(min=1, help="Most model calls at once.")] = DEFAULT_CONCURRENCY
    reply_tokens: ReplyTokens = None
    seed: Annotated[int, Option(min=0)] = 0
    program: ProgramName = None
    system: System = None
    system_file: SystemFile = None
    allow_tools: Annotated[
        bool, Option("--allow-tools", help="Consent to running the program's tools many times.")
    ] = False
    tool_result: Annotated[
        list[str] | None,
        Option(metavar="TOOL=TEXT", help="Stands in for that tool, which does not run. May be repeated."),
    ] = None
    tool_results: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="A dict of such results or functions, by tool.")
    ] = None
    no_redact: Annotated[
        bool, Option("--no-redact", help="Store examples as they are, with any private values.")
    ] = False
    reward: Annotated[str | None, Option(help="rule, entailment, deberta, judge, or MODULE:NAME.")] = None
    judge_model: Annotated[str | None, Option(help="The model for --reward judge. By default --model.")] = (
        None
    )
    rubric: Annotated[str | None, Option(help="What --reward judge takes as correct.")] = None
    field: Annotated[str | None, Option(help="The field of a structured output to grade.")] = None
    question: Annotated[list[str] | None, Option(help="The question's column. May be repeated.")] = None
    answer: Annotated[str | None, Option(help="The answer's column.")] = None
    tool_calls: Annotated[
        str | None, Option(help='The column of wanted tool calls, or "" to grade none.')
    ] = None
    alternatives: Annotated[
        list[str] | None, Option(help='A column of other right answers, or "" for none. May be repeated.')
    ] = None
    choices: Annotated[
        list[str] | None, Option(help='A column of choices, or "" for none. May be repeated.')
    ] = None
    first_choice: Annotated[int | None, Option(help="0 or 1, where answers are the choices' numbers.")] = None
    rationale: Annotated[str | None, Option(help="The column of worked reasoning.")] = None
    group: Annotated[str | None, Option(help="The column whose rows give each other's answers away.")] = None
    encoding: Annotated[str | None, Option(help="Of a text file, where it is guessed wrongly.")] = None
    delimiter: Annotated[str | None, Option(help="Of a CSV file, where it is guessed wrongly.")] = None
    sheet: Annotated[str | None, Option(help="Of a workbook.")] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate the cost, and call no model.")] = False
    as_json: AsJson = False

    def examples(
        self, path: Path | None = None, *, is_labelled: bool = True, feedback: str | None = None
    ) -> list[Example]:
        """Those of `path`, or else of DATA. The first is shown."""
        examples = load_examples(
            path or self.data,
            question=self.question or None,
            answer=(self.answer or None) if is_labelled else [],
            tool_calls=[] if self.tool_calls == "" else self.tool_calls,
            alternatives=list(filter(None, self.alternatives)) if self.alternatives else None,
            choices=list(filter(None, self.choices)) if self.choices else None,
            first_choice=self.first_choice,
            rationale=self.rationale or None,
            group=self.group or None,
            feedback=feedback,
            encoding=self.encoding or None,
            delimiter=self.delimiter or None,
            sheet=self.sheet or None,
        )
        errors.print(first_example(path or self.data, examples))
        return examples

    def chat_model(self) -> BaseChatModel:
        return model_from(self.model, self.reply_tokens)

    def program_factory(self) -> ProgramFactory | None:
        return program_from(self.program, self.system, self.system_file)

    def tools(self) -> GradingOptions:
        """Consent to the program's tools, and the results that stand in for them."""
        results = ToolRules.of(
            {"tool_results": imported(self.tool_results) if self.tool_results else None}
        ).results
        texts = assigned(self.tool_result, "--tool-result as TOOL=TEXT")
        return {"allow_tools": self.allow_tools, "tool_results": {**results, **texts}}

    def budget(self, default: Budget = DEFAULT_BUDGET) -> Budget:
        """The caps that were given, or else the default's."""
        given = {"calls": self.max_calls, "tokens": self.max_tokens, "dollars": self.max_dollars}
        caps: dict[str, Any] = {name: cap for name, cap in given.items() if cap is not None}
        prices = Prices(input=self.prices[0], output=self.prices[1]) if self.prices else None
        if "dollars" in caps and prices is None:
            raise UsageError("--max-dollars needs --prices IN OUT, in dollars per million tokens.")
        return Budget(**(caps or default.caps), retries=self.max_retries, prices=prices)

    def grader(self) -> RewardLike:
        """The reward that --reward and its companions describe."""
        name, field = self.reward, self.field
        if name == "judge":
            rubric = {"rubric": self.rubric} if self.rubric else {}
            return JudgeReward(model_from(self.judge_model or self.model), field=field, **rubric)
        if self.judge_model or self.rubric:
            raise UsageError("--judge-model and --rubric go with --reward judge.")
        if field and name not in {None, "rule"}:
            raise UsageError(
                "--field goes with --reward rule or judge. For another, use --reward MODULE:NAME."
            )
        return RuleReward(field) if field else imported(name) if name and ":" in name else name

    def folder(self, command: str) -> Path:
        """The same command gives the same folder, and so resumes."""
        return self.out or Path("runs", f"{command}-{self.data.stem}")


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spread a command's first parameter, a `CommandOptions`, into the flat signature that Typer reads."""
    shared = inspect.signature(CommandOptions).parameters
    _, *own = inspect.signature(command).parameters.values()

    def spread(**given: Any) -> None:
        command(CommandOptions(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*own, *shared.values()]
    spread.__name__, spread.__doc__ = command.__name__, command.__doc__
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return spread


def model_from(name: str | None, reply_tokens: int | None = None) -> BaseChatModel:
    """The named model, or the default one."""
    return load_model(name or default_model_name(), max_tokens=reply_tokens)


def models_from(given: list[str] | None, reply_tokens: int | None = None) -> dict[str, BaseChatModel]:
    """From NAME=MODEL. A MODEL alone is its own name."""
    named = [each.partition("=") for each in given or ()]
    if len({name for name, *_ in named}) < len(named) or any(
        is_named and not model for _, is_named, model in named
    ):
        raise UsageError("Give --models as NAME=MODEL, such as mini=openai:gpt-4o-mini, and each name once.")
    return {name: model_from(model or name, reply_tokens) for name, _, model in named}


def prices_from(given: list[str] | None, names: Collection[str]) -> dict[str, Prices]:
    """From NAME=IN,OUT, for models of these `names`."""
    prices = {}
    for each in given or ():
        name, _, amounts = each.partition("=")
        try:
            sent, received = map(float, amounts.split(","))
            prices[name] = Prices(input=sent, output=received)
        except ValueError:
            raise UsageError(
                f"Give --model-prices as NAME=IN,OUT, such as mini=0.15,0.60, not {each!r}."
            ) from None
        if name not in names:
            raise UsageError(f"--model-prices names {name!r}, which is not among --models.")
    return prices


def program_from(program: str | None, system: str | None, system_file: Path | None) -> ProgramFactory | None:
    """The user's own prompt, in whichever way it was given."""
    if sum(each is not None for each in (program or None, system, system_file)) > 1:
        raise UsageError("Give only one of --program, --system and --system-file.")
    if system_file:
        return ChatProgram.read(system_file)
    if system is None:
        return imported(program) if program else None
    if not system.strip():
        raise UsageError("--system is empty.")
    if os.path.isfile(system):  # noqa: PTH113  # Path.is_file raises for a long text
        raise UsageError(f"--system takes the text itself. For the file {system}, use --system-file.")
    return ChatProgram(system.strip())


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
