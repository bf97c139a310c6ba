"""Showing failures to the proposer's model, and taking from its reply what may be used."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from langchain_adareason.changes.reading import read_rules
from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.graph.setup import Setup
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.introspect import reply_limit
from langchain_adareason.models.messages import fenced, system_text
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.prompting.edit import Edit, Rule
from langchain_adareason.prompting.quoting import Quotable, texts_of
from langchain_adareason.prompting.turns import value_of
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.program import Exchange
from langchain_adareason.runs.views.changes import shorten
from langchain_adareason.tasks.example import Example, calls_text
from langchain_adareason.tasks.language import is_english
from langchain_adareason.tasks.privacy import Redact, labels_of, private_values, redacted
from langchain_adareason.tasks.reading.words import terms

WRITING_TOKENS = 160
"""Given to a proposer whose own limit is lower, as that of a classifier is."""
_LONGEST_SHOWN = 1500
_LONGEST_INSTRUCTIONS = 12_000


class FailedCase(NamedTuple):
    """An example that the program got wrong, and what passed at one site."""

    example: Example
    exchange: Exchange
    outcome: Outcome


class Failure(NamedTuple):
    """A case as the proposer reads it."""

    request: str
    reply: str
    output: str
    """The program's, which differs from the reply where the site is not its last."""
    reference: str
    feedback: str
    history: str = ""

    @classmethod
    def of(cls, case: FailedCase, layout: Layout) -> "Failure":
        example, turns, asked = case.example, case.exchange.turns, case.exchange.asked
        is_object = len(turns.calls) == 1 and not (turns.reply or asked.has_tools)
        calls = [
            calls_text([{"name": call.name, "args": call.args}]) + f" -> {call.result}" * bool(turns.reply)
            for call in turns.calls
        ]
        wanted = (
            [calls_text(example.tool_calls)] if example.tool_calls is not None and example.has_answer else []
        )
        return cls(
            request=asked.message + " [with a picture or a file]" * bool(asked.media),
            reply=str(value_of(turns)) if is_object else "\n".join([*calls, turns.reply]).strip(),
            output=case.outcome.output,
            reference=", then ".join([*wanted, example.answer_text]),
            feedback=case.outcome.feedback or case.outcome.error or "",
            history="".join(each.as_text() for each in layout.history(asked)).strip(),
        )


class Proposer:
    """The proposer's model, as one kind of change uses it at one site."""

    def __init__(self, setup: Setup, bank: ExampleBank) -> None:
        self._setup, self._log, self._layout = setup, bank.log, bank.site.layout
        self.rejected = 0
        """How many of its calls the provider rejected."""

    def ask(
        self, task: str, recipe: Recipe, cases: Sequence[FailedCase], sections: Mapping[str, str]
    ) -> AIMessage | None:
        """Its reply to `task`, after the instructions, these further `sections`, any schema and the cases."""
        asked, setup = cases[0].exchange.asked, self._setup
        plan = ask_about(
            setup.proposer,
            task,
            system_text(Edit(system=recipe.rules).rewrite([SystemMessage(asked.system)])).strip(),
            [Failure.of(each, self._layout) for each in cases],
            {
                **sections,
                "Its tools, or the schema of its output": shorten(asked.schema, _LONGEST_INSTRUCTIONS),
            },
            redact=callable(setup.redact) and setup.redact,
            keep=self._public,
        )
        try:
            [written] = self._log.session.ask({"proposer": plan})
        except BudgetExceededError:
            if self._log.session.gate.is_closed:
                raise
            return None  # The cap may not bear a dear proposer, and still bear other changes.
        if written is None:
            self.rejected += 1
            self._log.spent += Spend(calls=1)
            return None
        call, reply = written
        self._log.spent += Spend.of_reply(call.messages, reply, setup.task.budget, call.role)
        return reply

    def sentences_in(self, reply: AIMessage, recipe: Recipe, cases: Sequence[FailedCase]) -> list[Rule]:
        """Those that are new, are in the prompt's language, and quote no example."""
        layout, learned = self._layout, [rule.text for rule in recipe.rules]
        # The system message as it was sent may hold an example's variables.
        own = "\n".join([*layout.site.system, cases[0].exchange.asked.schema, *learned, *layout.site.human])
        # What the program retrieved, or a tool returned, is no more the user's own than an example is.
        failures = (Failure.of(each, layout) for each in cases)
        texts = [*self._texts, *(Quotable(f"{f.history}\n{f.request}\n{f.reply}") for f in failures)]
        rules = read_rules(reply, own, learned, texts, keep=self._public)
        return [rule for rule in rules if layout.is_english or not is_english(rule.text)]

    @cached_property
    def _texts(self) -> list[Quotable]:
        texts = texts_of(self._setup.task.examples)
        read = {text: Quotable(text) for text in texts}
        return [read[text] for text in texts]

    @cached_property
    def _public(self) -> list[str]:
        return [*labels_of(self._setup.task.examples), *self._layout.public]


def ask_about(
    proposer: AnyRunnable,
    task: str,
    instructions: str,
    failures: Sequence[Failure],
    further: Mapping[str, str],
    *,
    redact: Redact = True,
    keep: Collection[str] = (),
) -> Plan[tuple[Call, AIMessage]]:
    """One call of the proposer, who sees no private value but those in `keep`."""
    sections = {"Instructions": shorten(instructions, _LONGEST_INSTRUCTIONS) or "(none)"}
    sections |= {title: text for title, text in further.items() if text}
    for number, failure in enumerate(failures, 1):
        is_repeated = terms(failure.output) <= terms(failure.reply)
        parts = {
            "The conversation before": failure.history,
            "Input": failure.request,
            "The model's reply": failure.reply,
            "The program's final output": "" if is_repeated else failure.output,
            "Right answer": failure.reference,
            "Feedback": failure.feedback,
        }
        shown = redacted(parts, redact, keep=[*keep, *private_values(instructions)])
        lines = (f"{name}: {shorten(text, _LONGEST_SHOWN)}" for name, text in shown.items() if text)
        sections[f"Case {number}"] = "\n".join(lines)
    settings = {"max_tokens": WRITING_TOKENS} if 0 < reply_limit(proposer) < WRITING_TOKENS else {}
    message = HumanMessage(f"{fenced(sections)}\n\n{task}")
    call = Call(proposer, [message], settings, role="proposer")
    [reply] = yield [call]
    return call, reply
