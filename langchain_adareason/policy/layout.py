"""How one prompt's requests and replies are put together, and so how its examples are shown."""

import json
from collections.abc import Callable
from dataclasses import replace
from string import Formatter
from typing import Any

from pydantic import model_validator

from langchain_adareason.digest import digest
from langchain_adareason.policy.features.pool import Answers, Stored, stored_id
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.prompting.excerpts import shortened
from langchain_adareason.prompting.shown import Shown, Value, history_of
from langchain_adareason.prompting.sites import Asked, Site, sentences
from langchain_adareason.prompting.turns import Reference, ReplyForm, rendered
from langchain_adareason.prompting.wording import Wording, fixed_text
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.privacy import Redact, private_values, redacted
from langchain_adareason.tasks.reading.words import letters_of, terms

_CACHEABLE = 2000
"""In characters. No provider caches fewer than 512 tokens."""
_ANCHOR = 60
_RECALLED = 200
"""How much of each earlier turn is matched along with a question."""
_TELLING_END = 6


class Layout(Value):
    """What is known of one site."""

    site: Site
    wording: Wording
    system: str | None = None
    """Its system text, where every request had the same."""
    rule: QuestionRule = QuestionRule()
    template: str | None = None
    """Makes its message from an example, where an example alone can."""
    form: ReplyForm | None = None
    """Makes its reply from a reference. An inner site has none."""
    answers: Answers = Answers()
    is_english: bool = True
    has_history: bool = False
    """Whether its examples follow earlier turns."""
    has_history_as_text: bool = False
    """Whether its prompt writes those into a message."""
    shows_system: bool = False
    """Whether its answers depend on what varies in its system text."""
    public: tuple[str, ...] = ()
    """Values that look private, and yet are the prompt's own or are labels."""

    portable: tuple[tuple[str, str], ...] | None = None
    """Set by a portable run: each role and template of the user's prompt, or none where that cannot be read."""

    is_any_prompt: bool = False
    """Whether it stands for every prompt, as in a policy whose edits depend on no wording."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, saved: Any) -> Any:
        """It knew a prompt by its sentences alone."""
        if "wording" in saved:
            return saved
        site, system, template = Site(**saved["site"]), saved.get("system"), saved.get("template")
        human = [""]
        for text, name, _, _ in Formatter().parse(template or ""):
            human[-1:] = [human[-1] + text, *[""] * bool(name)]
        wording = Wording(
            system=fixed_text("", *site.system, "") if system is None else fixed_text(system),
            human=fixed_text(*human) if template else fixed_text("", *site.human, ""),
        )
        return {**saved, "wording": wording}

    @property
    def replies_with_a_label(self) -> bool:
        """Whether its reply is a label, and nothing else."""
        return "" in self.answers.labelled and self.form == ReplyForm() and not self.site.is_bound

    def history(self, asked: Asked) -> tuple[Shown, ...]:
        """The earlier exchanges, less those that are written into the prompt."""
        return asked.history[len(self.wording.turns) :]

    def question(self, asked: Asked) -> str:
        """What a request is matched by. A follow-up means little without the turns before it."""
        question = asked.question or self.rule.question(asked.message)
        if self.has_history_as_text:
            return self._varying_system(asked) + question
        turns = (
            text for each in self.history(asked) for text in (each.question, each.reply) if self.has_history
        )
        return "\n".join([*(text[-_RECALLED:] for text in turns if text), question])

    def fixed_length(self, message: str) -> int:
        """How many characters at the start of `message` are fixed, if they are enough to be cached."""
        prefix = self.rule.prefix
        if len(prefix) < _CACHEABLE:
            return 0
        # Its last line may introduce the question. It is found by its end, since a date may change its length.
        end = prefix.rstrip().rfind("\n") + 1
        fixed = prefix[:end] if end >= _CACHEABLE else prefix
        place = message.find(
            fixed[-_ANCHOR:], 0 if fixed.count(fixed[-_ANCHOR:]) == 1 else len(fixed) - _ANCHOR
        )
        return place + _ANCHOR if place >= 0 else 0

    def message(self, example: Example) -> str:
        """As near as the example alone can come: a retrieved context is left out."""
        before, after = self.rule.markers or ("", "")
        return (self.template and rendered(self.template, example)) or (before + example.text + after).strip()

    def asked(self, message: str) -> Asked:
        """`message`, as if this site had sent it. Of a system text that varies, only the fixed part is known."""
        system = "\n".join(self.site.system) if self.system is None else self.system
        return Asked(message, None, system, self.site.node, self.site.is_bound)

    def asked_about(self, example: Example) -> Asked:
        """The request for `example`, as far as it can be made without the program."""
        conversation, written = example.conversation, (Shown(question=""),) * len(self.wording.turns)
        return replace(
            self.asked(self.message(example)),
            question=None if self.template else example.text,
            history=written + (() if self.has_history_as_text else history_of(conversation)),
            media=Shown.of(conversation).media,
        )

    def stored(
        self,
        asked: Asked,
        reply: Shown,
        answer: Reference,
        example: Example,
        redact: Redact,
        origin: str = "",
    ) -> Stored | None:
        """The exchange as it may be shown to others, or None where it cannot be shown whole."""
        whole = reply.model_copy(
            update={
                "question": self._varying_system(asked) + asked.message[self.fixed_length(asked.message) :],
                "history": self.history(asked),
                "media": tuple(each for each in asked.media if digest(each) not in self.wording.media),
            }
        )
        if whole.has_media and redact is not False:
            return None  # What is private in a picture or a file cannot be replaced.
        own = asked.question or self.rule.question(asked.message)
        texts = [
            whole.model_dump(mode="json"),
            question := self.question(asked),
            own,
            answer,
            _named(example),
        ]
        safe: Any = redacted(texts, redact, keep=[*self.public, *(call.name for call in whole.calls)])
        shown = Shown(**safe[0])
        if callable(redact) and _says_what_was_removed(whole, shown, redact):
            return None
        shown = shown if self.has_history_as_text else shortened(shown, safe[2], self.site)
        # A stand-in that the reply does not copy from its own example would teach a falsehood.
        values = private_values(_said(shown)) if redact is True and safe != texts else ()
        if not all(is_copied(value, " ".join([given_in(shown), *self.public])) for value in values):
            return None
        stored = self.answers.stored(safe[1], shown.closed(), safe[3], origin)
        return stored.model_copy(update={"original": question, "id": stored_id(example.id, redact)})

    def _varying_system(self, asked: Asked) -> str:
        if not self.shows_system:
            return ""
        text = "".join(
            each for each in sentences(asked.system) if each.strip() not in self.site.system
        ).strip()
        return text and f"{text}\n\n"


ANY_PROMPT = Layout(
    site=Site(), wording=Wording(system=("", ""), human=("", "")), form=ReplyForm(), is_any_prompt=True
)


def _named(example: Example) -> dict[str, str]:
    """A variable's name may tell what its value is, where the prompt does not."""
    return {name: text for name, value in example.variables.items() if len(text := str(value)) < _RECALLED}


def given_in(shown: Shown) -> str:
    """All that its reply had to go on."""
    return " ".join(
        [shown.question, *(each.as_text() for each in shown.history), *(c.result for c in shown.calls)]
    )


def _said(shown: Shown) -> str:
    return "\n".join([shown.reply, *(json.dumps(call.args, ensure_ascii=False) for call in shown.calls)])


def _says_what_was_removed(original: Shown, shown: Shown, redact: Callable[[str], str]) -> bool:
    """A function sees one text at a time, and no number, so the reply may keep what its question has lost."""
    said = terms(_said(shown))
    numbers = (each for each in said & terms(_said(original)) if each.isdecimal())
    return bool(said & terms(given_in(original)) - terms(given_in(shown))) or any(
        redact(n) != n for n in numbers
    )


def is_copied(value: str, text: str) -> bool:
    """Whether a private value stands in `text`. A number may be written in several ways, and still ends alike."""
    plain, within = letters_of(value), letters_of(text)
    return (plain[-_TELLING_END:] if plain.isdecimal() else plain) in within
