"""The first example as it was understood, so that a misread file shows before any call is paid for."""

from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase

from langchain_adareason.tasks.context import variable_text
from langchain_adareason.tasks.example import Example, Unlabelled, calls_text

_SHOWN_CHARS = 200
_SHOWN_VARIABLES = 12


def first_example(path: Path, examples: Sequence[Example]) -> str:
    """One line for each of its parts."""
    first = examples[0]
    parts = [
        *((f"Earlier, {turn.type}", turn.text) for turn in first.history[-_SHOWN_VARIABLES:]),
        ("Question", first.question),
        *((f"({letter})", choice) for letter, choice in zip(ascii_uppercase, first.choices, strict=False)),
        ("Answer", "" if isinstance(first, Unlabelled) else first.answer_text),
        ("Calls", calls_text(first.tool_calls) if first.tool_calls is not None and first.has_answer else ""),
        *(("Also right", other) for other in first.alternatives),
        ("Working", first.rationale or ""),
        *(
            (f"{{{name}}}", variable_text(value))
            for name, value in [*first.variables.items()][:_SHOWN_VARIABLES]
        ),
    ]
    lines = [f"  {_clipped(name)}: {_clipped(text)}" for name, text in parts if text]
    return "\n".join([f"Examples in {path}: {len(examples)}. The first was read as", *lines])


def _clipped(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _SHOWN_CHARS else f"{line[:_SHOWN_CHARS]}..."
