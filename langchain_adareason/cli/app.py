"""The commands, and the one place where an error becomes a line and an exit code."""

import os
import re
import sys
import warnings

import typer
from pydantic import ValidationError

from langchain_adareason.cli import demo, evaluate, inspection, learn, review, use
from langchain_adareason.cli.output import errors
from langchain_adareason.errors import AdaReasonError, RunStoppedError, UsageError, first_problem

_RESUME = "Run the same command again to resume."
_AS_FLAGS = {
    r"\b(set|with) (question|answer|encoding|delimiter|sheet)=": r"\1 --\2",
    r'\breward="(\w+)"': r"--reward \1",
    r"\breward=JudgeReward\(model\), or": "--reward judge, or --reward MODULE:NAME for",
}
"""The library's errors name its keyword arguments."""

app = typer.Typer(
    help="More right answers for fewer tokens, at a known cost, with a truthful verdict.",
    epilog='Start with: adareason tune examples.csv --system "Your system message" --dry-run',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    learn.tune,
    demo.demo,
    use.ask,
    inspection.inspect,
    evaluate.evaluate,
    review.diff,
    review.forget,
    learn.train,
    learn.optimize,
):
    app.command()(command)


def main() -> None:
    """Exit with 2 for a mistake, 1 for a run that stopped, and 130 after Ctrl-C."""
    # Torch's idle threads spin by default, which is ruinous when anything else wants the cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    warnings.showwarning = lambda message, *_args, **_kwargs: errors.print(f"Warning: {message}")
    try:
        app()
    except ValidationError as error:
        _fail(first_problem(error), 2)
    except RunStoppedError as error:
        _fail(f"{str(error).rstrip('.')}. {_RESUME}", 1)
    except AdaReasonError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        _fail(str(error), 1)


def _fail(message: str, code: int) -> None:
    for keyword, flag in _AS_FLAGS.items():
        message = re.sub(keyword, flag, message)
    errors.print(f"Error: {message}")
    sys.exit(code)
