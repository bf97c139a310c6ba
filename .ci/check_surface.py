#!/usr/bin/env python3
"""Fails if something that the release made public is gone or has changed.

The Python names are read by griffe. Commands, graphs and signatures' defaults are those of the running code, so
each version is described by a process of its own. Where a name is defined is no part of the description.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
import runpy
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import griffe
import typer
from pydantic import BaseModel

RELEASE = "98084f2"
PACKAGE = "langchain_adareason"
ROOT = Path(__file__).resolve().parents[1]
RESULT_PAGES = ("api.md", "verdict.md", "evaluating.md")
REQUIRED = "required"
NEW_DEFAULTS = {"adareason demo(argument 1)": repr("tune")}
"""Changed on purpose. The release's value can still be given by name."""

Facts = Iterator[tuple[str, str]]
"""A part of the surface, and what a caller may count on in it."""


def names(root: Path, manual: Path) -> Facts:
    """Everything in the `__all__` of the modules that the API page lists."""
    package = griffe.load(PACKAGE, search_paths=[root], try_relative_path=False, allow_inspection=False)
    page = (manual / "api.md").read_text()
    # What results hold, such as intervals and pairs, is described on several pages.
    anywhere = quoted_words("".join((manual / name).read_text() for name in RESULT_PAGES))
    anywhere |= {"accuracy", "unreadable"}  # named there in plain words
    for path in sorted({PACKAGE, *re.findall(rf"`({PACKAGE}\.\w+)`", page)}):
        module = package.modules_collection[path]
        for name in map(str, module.exports):
            member, live = module[name], getattr(importlib.import_module(path), name)
            # Results are returned to the user, who does not construct them.
            is_built = not path.endswith((".results", ".errors")) and name not in {"Policy", "Baseline"}
            yield f"{path}.{name}", member.kind.value
            if member.is_class:
                known = documented(name, manual)
                yield from class_facts(f"{path}.{name}", member, live, known, is_built=is_built)
                if path.endswith(".results"):
                    yield from nested_fields(f"{path}.{name}", live, anywhere)
            elif member.is_function:
                yield from parameters(f"{path}.{name}", live)
                yield from option_keys(f"{path}.{name}", member)


def quoted_words(text: str) -> set[str]:
    """The words that a page sets as code."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def documented(name: str, manual: Path) -> set[str]:
    """The attributes in a class's rows of the API page, or in the section that its row points to."""
    if name == "Reward":
        section = (manual / "rewards.md").read_text().partition("## A class of your own")[2]
        return set(re.findall(r"^\| `(\w+)", section, re.MULTILINE))
    if name == "Baseline":
        return {"spend", "summary"}
    owner = r"P\w+Report" if name == "PromptReport" else name
    rows = " ".join(re.findall(rf"^\| `{owner}\b.*", (manual / "api.md").read_text(), re.MULTILINE))
    return set(re.findall(rf"`(?:{name})?\.?(\w+)", rows))


def nested_fields(path: str, annotation: Any, known: set[str]) -> Facts:
    """The documented fields of the models that a result holds, however deep."""
    for inner in get_args(annotation):
        yield from nested_fields(path, inner, known)
    for name, field in getattr(annotation, "model_fields", {}).items():
        if name in known:
            yield f"{path}.{name}", "present"
            yield from nested_fields(f"{path}.{name}", field.annotation, known)


def decision() -> Facts:
    """What `Policy.choose` returns, whose class has no public name."""
    chosen = importlib.import_module(PACKAGE).Policy.fixed("Be brief.").choose("Why?")
    for name in ("action.name", "action.settings", "unfamiliar", "prompt"):
        with contextlib.suppress(AttributeError):
            attrgetter(name)(chosen)
            yield f"{PACKAGE}.Policy.choose(...).{name}", "present"


def class_facts(path: str, read: Any, live: type, known: set[str], *, is_built: bool) -> Facts:
    """Its fields, its documented attributes, its constructor, and what it can stand in for."""
    fields = {}
    if issubclass(live, BaseModel) and live.__name__ != "Baseline":
        fields = live.model_fields
    elif is_built and dataclasses.is_dataclass(live):
        fields = {field.name: field for field in dataclasses.fields(live)}
    for name, member in read.all_members.items():
        if name in known or (name in fields and not name.startswith("_")):
            yield f"{path}.{name}", "present"
            if member.is_function:
                yield from parameters(f"{path}.{name}", getattr(live, name))
    if is_built:
        yield from parameters(path, live, only=read.all_members if issubclass(live, BaseModel) else None)
    for base in live.__mro__[1:]:
        if issubclass(base, BaseException) or base.__name__ in {"BaseChatModel", "AgentMiddleware"}:
            yield f"{path} is a {base.__name__}", "present"


def parameters(path: str, function: Any, only: Any = None) -> Facts:
    """Each parameter's default and place."""
    yield f"{path}()", "async" if inspect.iscoroutinefunction(function) else "sync"
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in {each.VAR_POSITIONAL, each.VAR_KEYWORD} or (only and each.name not in only):
            continue
        is_plain = isinstance(each.default, str | int | float | tuple | None)
        default = REQUIRED if each.default is each.empty else repr(each.default) if is_plain else "optional"
        yield f"{path}({each.name})", default
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{path}({each.name}) by position", str(place)


def option_keys(path: str, function: Any) -> Facts:
    """The keys of `**options: Unpack[Options]`, inherited ones too."""
    for each in function.parameters:
        if each.kind is griffe.ParameterKind.var_keyword and str(each.annotation).startswith("Unpack["):
            options = function.modules_collection[each.annotation.slice.canonical_path]
            yield from ((f"{path}({key})", "optional") for key in options.all_members)


def commands() -> Facts:
    """Each command's flags and arguments."""
    cli = importlib.import_module(f"{PACKAGE}.cli.app")
    for name, command in typer.main.get_command(cli.app).commands.items():
        yield f"adareason {name}", "present"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            default = REQUIRED if each.required else repr(each.default)
            is_argument = each in arguments
            for flag in (
                [f"argument {arguments.index(each) + 1}"] if is_argument else each.opts + each.secondary_opts
            ):
                yield f"adareason {name}({flag})", default


def graphs(root: Path) -> Facts:
    """The input, context and nodes of each graph in langgraph.json."""
    for name, place in json.loads((root / "langgraph.json").read_text())["graphs"].items():
        file, _, variable = place.partition(":")
        graph = runpy.run_path(str(root / file))[variable]
        yield f"graph {name}", "present"
        # An agent's nodes are named by LangChain.
        if name != "agent":
            yield from ((f"graph {name}, node {node}", "present") for node in graph.nodes)
        for part, schema in {
            "": graph.get_input_jsonschema(),
            "context ": graph.get_context_jsonschema(),
        }.items():
            for field in (schema or {}).get("properties", ()):
                is_required = field in schema.get("required", ())
                yield f"graph {name}({part}{field})", REQUIRED if is_required else "optional"


def breaks(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    """What a program that was written against `before` could trip on."""
    for part, was in before.items():
        now = after.get(part)
        if now is None:
            yield f"{part} is gone"
        elif now != was and (now == REQUIRED or not {was, now} & {REQUIRED, "optional"}):
            yield f"{part} was {was}, and is {now}"
    for part in after.keys() - before.keys():
        if after[part] == REQUIRED and part.partition("(")[0] in before:
            yield f"{part} is new, and required"


def described(root: Path, manual: Path) -> dict[str, str]:
    """The surface of the code in `root`."""
    return json.loads(subprocess.check_output([sys.executable, __file__, root, manual]))  # noqa: S603


def main() -> None:
    """Compare the working tree with the release."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)  # noqa: S603, S607
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder)  # noqa: S202
        # The release's pages, so that taking a name out of the manual does not take back the promise.
        manual = Path(folder, "docs")
        before, after = described(Path(folder), manual), described(ROOT, manual)
    if found := sorted(breaks(before | NEW_DEFAULTS, after)):
        sys.exit("\n".join([f"These would break a program that was written for {RELEASE}:", *found]))
    sys.stdout.write(f"All {len(before)} parts of the public surface of {RELEASE} are kept.\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        tree, pages = map(Path, sys.argv[1:])
        sys.path.insert(0, str(tree))
        json.dump(dict([*names(tree, pages), *decision(), *commands(), *graphs(tree)]), sys.stdout)
    else:
        main()
