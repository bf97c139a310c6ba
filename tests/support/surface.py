"""The public surface as text. `make surface` writes it to the snapshot.

Annotations and the modules that define things are left out, so that moving code changes no line.
"""

import dataclasses
import importlib
import inspect
import json
import runpy
import textwrap
from functools import cached_property
from pathlib import Path
from typing import Unpack, get_args, get_origin

import typer
from pydantic import BaseModel

from langchain_adareason.cli.app import app

ROOT = Path(__file__).parents[2]
SNAPSHOT = ROOT / "tests" / "surface.txt"
PACKAGE = "langchain_adareason"
MODULES = [
    PACKAGE,
    *(f"{PACKAGE}.{name}" for name in ("baselines", "errors", "providers", "results", "rewards")),
]


def describe():
    return "\n".join([*names(), *commands(), *graphs()]) + "\n"


def indented(lines):
    return [f"    {line}" for line in lines]


def is_ours(thing):
    return thing.__module__.startswith(PACKAGE)


def names():
    held = {}
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(thing):
                yield from class_lines(path, thing)
                held |= models_in(thing)
            else:
                yield from function_lines(path, thing)
    public = {name for module in MODULES for name in importlib.import_module(module).__all__}
    for name in sorted(held.keys() - public):
        yield f"held by another class: {name}"
        yield from indented(fields(held[name]))


def models_in(annotation, seen=()):
    """The models in a class's fields, however deep, as a report's intervals are."""
    inner, found = list(get_args(annotation)), {}
    is_model = inspect.isclass(annotation) and issubclass(annotation, BaseModel)
    if is_model and is_ours(annotation) and annotation not in seen:
        found[annotation.__name__] = annotation
        inner += [field.annotation for field in annotation.model_fields.values()]
    for each in inner:
        found |= models_in(each, (*seen, annotation))
    return found


def function_lines(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    yield f"{'async ' * inspect.iscoroutinefunction(function)}def {name}{plain}"
    for each in parameters:
        if get_origin(each.annotation) is Unpack:
            keys = sorted(get_args(each.annotation)[0].__annotations__)
            yield from indented(textwrap.wrap(f"options: {', '.join(keys)}", 100))


def class_lines(path, kind):
    foreign = next(base for base in kind.__mro__ if not is_ours(base))
    bases = [base for base in kind.__mro__[1:] if is_ours(base) and issubclass(base, BaseException)]
    yield f"class {path}({', '.join(base.__name__ for base in [*bases, foreign])})"
    yield from indented(fields(kind))
    own = {name for base in kind.__mro__ if is_ours(base) for name in vars(base)}
    # What LangChain or pydantic defines is theirs to keep.
    members = sorted(name for name in own - set(dir(foreign)) if not name.startswith("_"))
    if "__init__" in own and not dataclasses.is_dataclass(kind):
        members.insert(0, "__init__")
    for name in members:
        member = getattr(kind, name, None)
        if isinstance(member, property | cached_property):
            yield f"    property {name}"
        elif inspect.isroutine(member) and is_ours(member):
            yield from indented(function_lines(name, member))


def shown(default):
    """A model's own defaults stand under its class."""
    if isinstance(default, BaseModel):
        given = default.model_dump(exclude_defaults=True).items()
        return f"{type(default).__name__}({', '.join(f'{name}={value!r}' for name, value in given)})"
    return repr(default)


def fields(kind):
    if issubclass(kind, BaseModel):
        foreign = next(base for base in kind.__mro__ if not is_ours(base))
        for name, field in sorted(kind.model_fields.items()):
            if name not in foreign.model_fields:
                default = field.get_default(call_default_factory=True)
                yield name if field.is_required() else f"{name} = {shown(default)}"
    elif dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):  # in order, since they can be given by position
            default = field.default_factory() if callable(field.default_factory) else field.default
            if not field.name.startswith("_"):
                yield field.name if default is dataclasses.MISSING else f"{field.name} = {default!r}"


def commands():
    for name, command in sorted(typer.main.get_command(app).commands.items()):
        yield f"adareason {name}"
        for each in command.params:
            flags = " ".join(each.opts + each.secondary_opts)
            yield f"    {flags}" if each.required else f"    {flags} = {each.default!r}"


def graphs():
    for name, place in sorted(json.loads((ROOT / "langgraph.json").read_text())["graphs"].items()):
        file, _, variable = place.partition(":")
        graph = runpy.run_path(str(ROOT / file))[variable]
        yield f"graph {name}"
        if name != "agent":  # whose nodes LangChain names
            yield f"    nodes {', '.join(sorted(graph.nodes.keys() - {'__start__'}))}"
        schemas = {"input": graph.get_input_jsonschema(), "context": graph.get_context_jsonschema() or {}}
        for part, schema in schemas.items():
            for key, field in sorted(schema.get("properties", {}).items()):
                default = f" = {field['default']!r}" if "default" in field else ""
                yield f"    {part} {key}{' (required)' * (key in schema.get('required', ()))}{default}"


if __name__ == "__main__":
    SNAPSHOT.write_text(describe())
