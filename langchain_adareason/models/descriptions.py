"""Changing what a request says of its tools and of its schema's fields, in any provider's form."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict

DESCRIPTIONS = "descriptions"
"""The setting that carries them down to the model."""
_HOLDERS = (
    "tools", "response_format", "format", "text", "output_config", "output_format", "outputConfig",
    "response_json_schema", "response_schema",
)  # fmt: skip
"""The arguments in which providers' clients keep tools and schemas."""
_DATA = {"enum", "const", "default", "examples"}
"""The keys of a schema that hold values, and no further schema."""


class Description(BaseModel):
    """New words for one tool, or for one field. Names and types never change."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tool: str = ""
    """Empty for a field of the output's schema."""
    field: str = ""
    """Empty for the tool itself."""
    beside: tuple[str, ...] = ()
    """The names of all fields of its object, which tell it from a field of that name elsewhere."""
    text: str
    replaces: bool = False
    """Otherwise the text follows the user's own."""

    @property
    def subject(self) -> str:
        return ".".join(filter(None, [self.tool, self.field]))

    def applied_to(self, own: str) -> str:
        return self.text if self.replaces else f"{own.rstrip()} {self.text}".lstrip()


def with_descriptions(kwargs: Mapping[str, Any], descriptions: Sequence[Description]) -> dict[str, Any]:
    """Those of a call's arguments that hold tools or a schema, as they are to be sent."""
    return {name: _described(kwargs[name], tuple(descriptions)) for name in _HOLDERS if kwargs.get(name)}


def descriptions_in(node: Any, tool: str = "") -> Iterator[Description]:
    """What each tool and each field in a schema says now, also where that is nothing."""
    if isinstance(node, list):
        for each in node:
            yield from descriptions_in(each, tool)
    elif isinstance(node, dict):
        if not tool and isinstance(node.get("name"), str):
            yield Description(tool=(tool := node["name"]), text=node.get("description") or "")
        for name, about in _fields(node).items():
            yield Description(tool=tool, field=name, beside=_names(node), text=about.get("description") or "")
        for each in _inner(node):
            yield from descriptions_in(each, tool)


def _described(node: Any, descriptions: tuple[Description, ...], tool: str = "") -> Any:
    if isinstance(node, type) and issubclass(node, BaseModel):
        return _described_class(node, descriptions)
    if isinstance(node, list):
        return [_described(each, descriptions, tool) for each in node]
    if not isinstance(node, dict):
        return node

    def reworded(about: dict[str, Any], field: str) -> dict[str, Any]:
        for each in descriptions:
            if each.field == field and each.tool in {"", tool} and each.beside in {(), _names(node)}:
                about = {**about, "description": each.applied_to(about.get("description") or "")}
        return about

    if not tool and isinstance(node.get("name"), str):
        tool = node["name"]
        node = reworded(node, "")
    sent = {
        key: value if key in {"properties", *_DATA} else _described(value, descriptions, tool)
        for key, value in node.items()
    }
    if fields := _fields(node):
        sent["properties"] = node["properties"] | {
            name: reworded(_described(about, descriptions, tool), name) for name, about in fields.items()
        }
    if isinstance(node.get("schema"), str):  # Bedrock takes it as JSON text.
        sent["schema"] = json.dumps(_described(json.loads(node["schema"]), descriptions, tool))
    return sent


@lru_cache(maxsize=64)
def _described_class(schema: type[BaseModel], descriptions: tuple[Description, ...]) -> type[BaseModel]:
    """OpenAI's client takes the class itself, and parses with it. The user still gets objects of their own."""

    def model_json_schema(_: type, *args: Any, **kwargs: Any) -> Any:
        return _described(schema.model_json_schema(*args, **kwargs), descriptions, schema.__name__)

    members = {
        "__module__": schema.__module__,
        "model_json_schema": classmethod(model_json_schema),
        "model_validate_json": staticmethod(schema.model_validate_json),
    }
    return type(schema.__name__, (schema,), members)


def _fields(node: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: about for name, about in (node.get("properties") or {}).items() if isinstance(about, dict)}


def _names(node: dict[str, Any]) -> tuple[str, ...]:
    return tuple(sorted(_fields(node)))


def _inner(node: dict[str, Any]) -> list[Any]:
    others = [value for key, value in node.items() if key not in {"properties", *_DATA}]
    return [*_fields(node).values(), *others]
