"""Sites: the prompts of a program, each known by its graph node and its fixed text."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from langchain_adareason.digest import digest
from langchain_adareason.models.messages import question_text, system_text
from langchain_adareason.models.request import Request
from langchain_adareason.prompting.edit import Value
from langchain_adareason.tasks.example import Example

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

    @property
    def key(self) -> str:
        """Names it in the journal."""
        return digest(self)

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(
            question_text(request.messages),
            request.named_question,
            system_text(request.messages),
            str(request.config.get("metadata", {}).get("langgraph_node", "")),
            request.has_schema or request.has_tools,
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

    def has_system_of(self, asked: Asked) -> bool:
        return all(text in asked.system for text in self.system)

    def fits(self, asked: Asked) -> bool:
        return self.has_system_of(asked) and all(text in asked.message for text in self.human)

    def resembles(self, asked: Asked) -> bool:
        """Whether `asked` may be this prompt after an edit, or its question without the prompt."""
        ours, theirs = words(" ".join(self.system + self.human)), words(f"{asked.system} {asked.message}")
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

    def own_sentences(self, text: str) -> list[str]:
        """Those of `text` that the example did not supply. None spans a value of the example."""
        values = sorted(
            {self.example.text, *map(str, self.example.variables.values())}, key=len, reverse=True
        )
        for value in values:
            if len(value) >= _SHORTEST_VALUE:
                text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "\n", text)
        return fixed_sentences(text)

    @property
    def opening(self) -> tuple[str, ...]:
        """How its system text and its message begin, where that may be the prompt's own wording."""
        message = self.asked.message
        lead = self.own_sentences(message.partition(self.example.text)[0])[:1]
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


def fixed_sentences(text: str) -> list[str]:
    """Those that hold no date or time."""
    pieces = (piece.strip() for piece in sentences(text))
    return [piece for piece in pieces if words(piece) and not _CHANGES_BY_ITSELF.search(piece)]


def outline(text: str) -> list[str | int]:
    """Its sentences. Of one with a date or time, whose words change by themselves, only their number."""
    pieces = (piece.strip() for piece in sentences(text) if words(piece))
    return [len(piece.split()) if _CHANGES_BY_ITSELF.search(piece) else piece for piece in pieces]


def words(text: str) -> frozenset[str]:
    """In lower case. In scripts that have no spaces, each character counts as a word."""
    return frozenset(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold()))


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
