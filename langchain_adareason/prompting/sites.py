"""Sites: the prompts of a program, each known by its graph node and its fixed text."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from langchain_adareason.digest import digest
from langchain_adareason.models.messages import (
    last_human_index,
    leading_system,
    media_of,
    question_text,
    system_text,
)
from langchain_adareason.models.request import Request
from langchain_adareason.prompting.shown import Shown, Value, history_of
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.words import terms

_LONG_VALUE = 200
_MOST_BRANCHES = 6
_REQUESTS_A_BRANCH = 3
_NEARLY_ALWAYS = 0.8
_SHORTEST_VALUE = 3
_CHANGES_BY_ITSELF = re.compile(r"\d{4}|\d:\d\d")
"""A date or a time is the same throughout one run, and yet is not fixed."""


@dataclass(frozen=True, slots=True)
class Asked:
    """What a policy sees of a request."""

    message: str
    """The text of the last human message."""
    question: str | None = None
    """The question in it, if the caller named one."""
    system: str = ""
    node: str = ""
    is_bound: bool = False
    """Whether tools or a schema go with it."""
    history: tuple[Shown, ...] = field(default=(), hash=False)
    media: tuple[dict[str, Any], ...] = field(default=(), hash=False)
    schema: str = ""
    """The JSON of those tools, or of that schema."""
    has_tools: bool = False
    """Whether it offers tools, other than as a way to structured output."""
    after: str = ""
    """The text of any system messages that follow the question."""
    step: int = field(default=0, compare=False)
    """How many replies the question has had, as in an agent's loop."""

    @property
    def key(self) -> str:
        """Names it in the journal, and so is part of that format."""
        named = {name: getattr(self, name) for name in ("message", "question", "system", "node", "is_bound")}
        return digest(named)

    @classmethod
    def of(cls, request: Request) -> Self:
        messages = request.messages
        index = last_human_index(messages)
        return cls(
            message=question_text(messages),
            question=request.named_question,
            system=system_text(messages),
            node=str(request.config.get("metadata", {}).get("langgraph_node", "")),
            is_bound=request.has_schema or request.has_tools,
            history=history_of(messages),
            media=() if index is None else tuple(media_of(messages[index])),
            schema=request.schemas,
            has_tools=request.has_tools,
            after="\n".join(
                each.text for each in messages[index or len(messages) :] if leading_system([each])
            ),
            step=sum(each.type == "ai" for each in messages[index or 0 :]),
        )

    def before(self, count: int) -> Self:
        """The question that was asked so many exchanges earlier."""
        then = self.history[-count]
        return replace(
            self, message=then.question, question=None, history=self.history[:-count], media=then.media
        )


class Site(Value):
    """One prompt of a program."""

    node: str = ""
    is_bound: bool = False
    system: tuple[str, ...] = ()
    human: tuple[str, ...] = ()
    """The sentences that every request had in its system text, and in its last human message."""

    @property
    def name(self) -> str:
        return self.node or next(iter(self.system + self.human), "the question")[:60]

    def fits(self, asked: Asked) -> bool:
        has_system = all(text in asked.system for text in self.system)
        return has_system and all(text in asked.message for text in self.human)

    def resembles(self, asked: Asked) -> bool:
        """Whether `asked` may be this prompt after an edit, or its question without the prompt."""
        ours, theirs = terms(" ".join(self.system + self.human)), terms(f"{asked.system} {asked.message}")
        is_kept = any(text in asked.system for text in self.system)
        return is_kept or not asked.system or 2 * len(ours & theirs) >= len(ours)


def site_of(asked: Asked, sites: Sequence[Site]) -> int | None:
    """Which of a program's `sites` a request belongs to. Where that is in doubt, none."""
    alike = {index: site for index, site in enumerate(sites) if site.is_bound == asked.is_bound}
    here = {index: site for index, site in alike.items() if site.node == asked.node}
    # A chain may be served inside a graph, and a node may be renamed.
    elsewhere = {i: site for i, site in alike.items() if site.system or site.human or not site.node}
    if fitting := [index for index, site in (here or elsewhere).items() if site.fits(asked)]:
        return max(fitting, key=lambda index: len("".join(sites[index].system + sites[index].human)))
    is_only_prompt = len(sites) == 1 and not (asked.node and sites[0].node)
    sole = alike if is_only_prompt else here if asked.node else {}
    return next((index for index, site in sole.items() if len(sole) == 1 and site.resembles(asked)), None)


class Sighting(NamedTuple):
    """A request that the program made about an example."""

    example: Example
    asked: Asked
    supplied: tuple[str, ...] = ()
    """Other texts in it that are not the prompt's own, such as a retrieved context or an earlier reply."""

    @property
    def values(self) -> list[str]:
        """All that was filled in, the longest first."""
        values = {self.example.text, *map(str, self.example.variables.values()), *self.supplied}
        return sorted(filter(None, values), key=lambda text: (-len(text), text))

    def own_sentences(self, text: str) -> list[str]:
        """Those of `text` that were not filled in. None spans such a value."""
        for value in self.values:
            if len(value) >= _SHORTEST_VALUE:
                text = "\n".join(split_at(value, text))
        return fixed_sentences(text)

    @property
    def opening(self) -> tuple[str, ...]:
        """How its system text and its message begin, where that may be the prompt's own wording."""
        message = self.asked.message
        lead = self.own_sentences(message.partition(self.example.text or "\n")[0])[:1]
        is_wording = self.example.text in message or "".join(lead).endswith(":")
        return (*self.own_sentences(self.asked.system)[:1], *(lead if is_wording else ()))


def find_sites(sightings: Sequence[Sighting]) -> list[Site]:
    """The prompts behind these requests, in the order of their first use."""
    groups = _grouped(sightings, lambda each: (each.asked.node, each.asked.is_bound))
    parts = [part for group in groups for branch in _branches(group) for part in _steps(branch)]
    return list(
        dict.fromkeys(_site(part) for part in sorted(parts, key=lambda part: sightings.index(part[0])))
    )


def sentences(text: str) -> list[str]:
    """Lines, sentences and headings, which join up to `text` again."""
    return [piece for piece in re.split(r"(?<=[.?!:])(?=\s)|(?=\n)|(?<=[\u3002\uff01\uff1f])", text) if piece]


def split_at(value: str, text: str) -> list[str]:
    """The parts of `text` around `value`, where that is not inside a word."""
    if len(value) > _LONG_VALUE:  # Compiled as a pattern, a context takes megabytes.
        return text.split(value)
    return re.split(rf"(?<!\w){re.escape(value)}(?!\w)", text)


def fixed_sentences(text: str) -> list[str]:
    """Those that hold no date or time."""
    pieces = (piece.strip() for piece in sentences(text))
    return [piece for piece in pieces if terms(piece) and not _CHANGES_BY_ITSELF.search(piece)]


def _branches(group: list[Sighting]) -> list[list[Sighting]]:
    """A few openings that keep coming back are prompts. Many are a variable."""
    parts = _grouped(group, lambda each: each.opening)
    return parts if len(parts) <= min(_MOST_BRANCHES, len(group) / _REQUESTS_A_BRANCH) else [group]


def _steps(group: list[Sighting]) -> list[list[Sighting]]:
    """Requests about one example are apart if the same sentence nearly always tells them apart."""
    episodes = [episode for episode in _grouped(group, lambda each: each.example.text) if len(episode) > 1]
    telling: Counter[str] = Counter()
    for episode in episodes:
        texts = [f"{each.asked.system}\n{each.asked.message}" for each in episode]
        pieces = {
            piece for each, text in zip(episode, texts, strict=True) for piece in each.own_sentences(text)
        }
        telling.update(sorted(piece for piece in pieces if not all(piece in text for text in texts)))
    for piece, count in telling.most_common(1):
        if count >= max(2, _NEARLY_ALWAYS * len(episodes)):
            parts = _grouped(group, lambda each: piece in f"{each.asked.system}\n{each.asked.message}")  # noqa: B023
            return [step for part in parts for step in _steps(part)]
    return [group]


def _site(group: list[Sighting]) -> Site:
    first = group[0]
    system = [
        p for p in first.own_sentences(first.asked.system) if all(p in each.asked.system for each in group)
    ]
    human = [
        p for p in first.own_sentences(first.asked.message) if all(p in each.asked.message for each in group)
    ]
    return Site(
        node=first.asked.node,
        is_bound=first.asked.is_bound,
        system=tuple(system),
        # One request cannot show which of its sentences are fixed.
        human=tuple(human if len(group) > 1 else first.opening[bool(system) :]),
    )


def _grouped(sightings: Sequence[Sighting], key: Callable[[Sighting], Hashable]) -> list[list[Sighting]]:
    groups = defaultdict(list)
    for each in sightings:
        groups[key(each)].append(each)
    return list(groups.values())
