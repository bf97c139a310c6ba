"""The one template grammar: Python's format strings with plain names, as in LangChain's own prompts."""

import re
from collections.abc import Collection, Mapping
from string import Formatter
from typing import Any

QUESTION = "question"
BARE = "{question}"
NAME_IN_BRACES = re.compile(r"\{([^\W\d]\w*)\}")


def placeholders(template: str) -> set[str]:
    """The names in a template. Raises `ValueError` unless each is a plain name."""
    fields = [(name, spec, kind) for _, name, spec, kind in Formatter().parse(template) if name is not None]
    if any(spec or kind or not name.isidentifier() for name, spec, kind in fields):
        raise ValueError("placeholders must be plain names; write a literal brace twice, as in {{ and }}")
    return {name for name, _, _ in fields}


def quoted(text: str, names: Collection[str] = ()) -> str:
    """A template that gives `text` back unchanged, but for any of `names` that stands in braces."""
    return "".join(
        f"{{{piece}}}" if index % 2 and piece in names else _doubled(f"{{{piece}}}" if index % 2 else piece)
        for index, piece in enumerate(NAME_IN_BRACES.split(text))
    )


def filled(template: str, values: Mapping[str, Any]) -> str:
    """The template with these values in it, as text. Other placeholders stay."""
    pieces = []
    for literal, name, _, _ in Formatter().parse(template):
        pieces.append(_doubled(literal))
        if name is not None:
            pieces.append(_doubled(str(values[name])) if name in values else f"{{{name}}}")
    return "".join(pieces)


def around(template: str, question: str) -> tuple[str, str]:
    """The text that goes before the question, and the text that goes after it."""
    sides = [""]
    for literal, name, _, _ in Formatter().parse(template):
        sides[-1] += literal
        if name and len(sides) == 1:
            sides.append("")
        elif name:
            sides[-1] += question
    return sides[0], sides[1]


def nested(outer: str, inner: str) -> str:
    """`outer`, with the template `inner` in the place of its question."""
    return "".join(
        _doubled(literal) + (inner if name else "") for literal, name, _, _ in Formatter().parse(outer)
    )


def followed_by(template: str) -> str:
    """The question, and then any `template` as a paragraph of its own."""
    return f"{BARE}\n\n{template}" if template else BARE


def _doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
