"""`adareason diff` and `adareason forget`, which call no model."""

from pathlib import Path
from typing import Annotated

from rich.console import Group
from rich.text import Text
from typer import Argument, Option

from langchain_adareason.cli.options import AsJson
from langchain_adareason.cli.output import SIGN_STYLES, errors, show
from langchain_adareason.cli.use import open_saved
from langchain_adareason.erasure.forget import forget as erase
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.plural import counted
from langchain_adareason.policy.difference import differences
from langchain_adareason.policy.policy import Policy


def diff(old: Path, new: Path, *, as_json: AsJson = False) -> None:
    """Say what changed between two saved policies."""
    before, after = _policy_in(old), _policy_in(new)
    lines = differences(before, after)
    title = f"From {before.fingerprint} to {after.fingerprint}" if lines else "Nothing differs."
    view = Group(Text(title, "bold"), *(Text(f"{sign} {line}", SIGN_STYLES[sign]) for sign, line in lines))
    changes = {
        name: [line for sign, line in lines if sign == own]
        for name, own in (("removed", "-"), ("added", "+"))
    }
    show(view, {"old": before.fingerprint, "new": after.fingerprint, **changes}, as_json=as_json)


def forget(
    folder: Annotated[Path, Argument(help="A run's folder, or a saved policy's.")],
    *,
    ids: Annotated[list[str], Option("--id", help="The example's id. May be repeated.")],
) -> None:
    """Erase an example from the policy, the run's records and the reports."""
    erase(folder, ids=ids)
    errors.print(
        f"Erased {counted(len(set(ids)), 'example')} from {folder}. Remove it from your data and any copies too."
    )


def _policy_in(path: Path) -> Policy:
    saved = open_saved(path)
    if isinstance(saved, Prompts):
        return saved.to_policy(**{name: f"<{name}>" for name in saved.variables})
    return saved
