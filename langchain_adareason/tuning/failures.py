"""Moves that the proposer writes: one rule for each kind of failure."""

from collections import Counter
from collections.abc import Sequence
from math import log

import numpy as np
from langchain_core.messages import SystemMessage

from langchain_adareason.changes.writing import Failure, ask_for_rules, read_rules
from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evidence.bank import ExampleBank, Recipes, with_recipe
from langchain_adareason.evidence.trials import TrialLog
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.messages import system_text
from langchain_adareason.policy.features.pool import Vectors
from langchain_adareason.policy.layout import Layout
from langchain_adareason.prompting.edit import Edit, Rule
from langchain_adareason.prompting.quoting import texts_of
from langchain_adareason.prompting.turns import value_of
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.program import Exchange
from langchain_adareason.tasks.example import Example, calls_text
from langchain_adareason.tasks.language import is_english
from langchain_adareason.tasks.privacy import labels_of
from langchain_adareason.tasks.reading.words import terms
from langchain_adareason.tasks.rewards.fields import wrong_fields
from langchain_adareason.tuning.acceptance import Episodes, Group, Move
from langchain_adareason.tuning.setup import TuningSetup

CASES_SHOWN = 4
_TRIED_WRONG, _TRIED_RIGHT, _TRIED_ELSEWHERE = 6, 4, 5
TRIALS_A_RULE = 1 + _TRIED_WRONG + _TRIED_RIGHT + _TRIED_ELSEWHERE
_SHARED_SYMPTOM = 0.3
_SAME_ANSWER_WANTED = 0.6
"""On top of that. A rule says what to reply, so it can seldom mend failures that want different replies."""
_OF_A_KIND = 0.75
"""Of the likeness between a failure and the one most like it."""
_LEAST_MENDED = 1.5
"""More than one, since any change of wording may flip a single answer."""
_MOST_COMPARED = 200


class Mender:
    """Remembers which failures the proposer has seen to no avail."""

    def __init__(self, setup: TuningSetup, log: TrialLog, bank: ExampleBank) -> None:
        self._setup = setup
        self._log = log
        self._bank = bank
        self._shown: Counter[tuple[int, int]] = Counter()
        self._misses: Counter[int] = Counter()
        self._patience = 0
        self.rejected = 0
        """How many of the proposer's calls its provider rejected."""

    def begin_round(self) -> None:
        """Failures get one more look in each round, beside the new ones."""
        self._patience += 1

    def has_work(self, incumbent: Episodes) -> bool:
        return any(self._open(index, incumbent) for index in range(len(self._bank.sites)))

    def propose(self, recipes: Recipes, incumbent: Episodes) -> Move | None:
        """A rule for the commonest open kind of failure, at the site where rules have failed least."""
        index = min(
            (i for i in range(len(recipes)) if self._open(i, incumbent)), key=lambda i: self._misses[i]
        )
        self._misses[index] += 1
        seen = {row: x for row, each in incumbent.items() if (x := self._bank.exchange(index, each))}
        wrong = [row for row in seen if not incumbent[row].is_good][-_MOST_COMPARED:]
        likeness = self._likeness(index, wrong, seen, incumbent)
        is_open = np.isin(wrong, self._open(index, incumbent))
        crowding = np.sort(likeness * is_open, axis=1)[:, -(CASES_SHOWN - 1) :].sum(axis=1)
        first = int(np.where(is_open, crowding, -np.inf).argmax())
        others = [int(place) for place in np.argsort(-likeness[first], kind="stable") if place != first]
        kind = [
            wrong[first],
            *(wrong[p] for p in others if likeness[first, p] >= _OF_A_KIND * likeness[first].max()),
        ]
        for row in kind[:CASES_SHOWN]:
            self._shown[index, row] = self._patience
        rules = self._write(
            index, recipes[index].rules, {row: seen[row] for row in kind[:CASES_SHOWN]}, incumbent
        )
        if not rules:
            return None
        right = {row: each for row, each in seen.items() if incumbent[row].is_good}
        at_risk = self._most_at_risk(index, rules, {row: seen[row] for row in kind}, right)
        near = [wrong[p] for p in (first, *others)][:_TRIED_WRONG] + at_risk[:_TRIED_RIGHT]
        # Each rule is checked for harm on other rows than the last one was.
        far = np.roll(
            [row for row in incumbent if row not in near], -_TRIED_ELSEWHERE * len(recipes[index].rules)
        ).tolist()
        groups = [Group(near, 0.0, 0.3), Group(far, -0.003, 0.03, 0, _TRIED_ELSEWHERE)]
        changed = with_recipe(recipes, index, rules=_merged(recipes[index].rules, rules))
        description = " ".join(rule.text for rule in rules)
        return Move(
            index, "rule", description, changed, groups, least_mended=_LEAST_MENDED, also_bears_on=kind
        )

    def succeeded(self, move: Move) -> None:
        self._misses[move.site] -= 1
        for row in move.also_bears_on:
            del self._shown[move.site, row]

    def _open(self, index: int, incumbent: Episodes) -> list[int]:
        wrong = [
            row for row, each in incumbent.items() if not each.is_good and self._bank.exchange(index, each)
        ]
        if len(wrong) < _LEAST_MENDED:
            return []
        return [row for row in wrong[-_MOST_COMPARED:] if self._shown[index, row] < self._patience]

    def _most_at_risk(
        self, index: int, rules: Sequence[Rule], failures: dict[int, Exchange], right: dict[int, Exchange]
    ) -> list[int]:
        """The `right` rows, by how likely a rule that is too broad is to break them.

        First come those with the rarer words that it took from the failures, and then those near in meaning.
        """
        layout, seen = self._bank.sites[index].layout, failures | right
        asked = {row: terms(layout.question(each.asked)) for row, each in seen.items()}
        taken = terms(" ".join(rule.text for rule in rules))
        counts = Counter(word for each in asked.values() for word in sorted(each & taken))
        rarity = {
            word: log(len(asked) / count)
            for word, count in counts.items()
            if 2 * count < len(asked) and any(word in asked[row] for row in failures)
        }
        centre = self._directions(index, list(failures), seen).mean(axis=0)
        centre += self._log.embed([rule.text for rule in rules]).mean(axis=0)
        nearness = self._directions(index, list(right), seen).reshape(-1, len(centre)) @ centre
        risks = {
            row: (sum(weight for word, weight in rarity.items() if word in asked[row]), near)
            for row, near in zip(right, nearness.tolist(), strict=True)
        }
        return sorted(risks, key=risks.__getitem__, reverse=True)

    def _directions(self, index: int, rows: Sequence[int], seen: dict[int, Exchange]) -> Vectors:
        layout = self._bank.sites[index].layout
        return self._log.embed([layout.question(seen[row].asked) for row in rows])

    def _likeness(
        self, index: int, rows: Sequence[int], seen: dict[int, Exchange], incumbent: Episodes
    ) -> Vectors:
        """Failures are alike by their questions, and by what went wrong."""

        def symptoms(row: int) -> set[object]:
            example, outcome = self._log.examples[row], incumbent[row].outcome
            found = {
                "wanted": example.answer_text,
                "said": outcome.answer or outcome.output,
                "fields": " ".join(wrong_fields(outcome.output, example)),
                "feedback": outcome.feedback,
                "unreadable": str(outcome.status == "unreadable" or ""),
            }
            return {(name, text) for name, text in found.items() if text}

        each, directions = list(map(symptoms, rows)), self._directions(index, rows, seen)
        shared = np.array([[len(one & other) for other in each] for one in each])
        wanted = np.array([self._log.examples[row].answer_text for row in rows], object)
        likeness = (directions @ directions.T).clip(0) + _SHARED_SYMPTOM * shared
        likeness += _SAME_ANSWER_WANTED * ((wanted[:, None] == wanted) & (wanted != ""))
        np.fill_diagonal(likeness, 0)
        return np.asarray(likeness, np.float32)

    def _write(
        self, index: int, held: Sequence[Rule], cases: dict[int, Exchange], incumbent: Episodes
    ) -> list[Rule]:
        layout, asked = self._bank.sites[index].layout, next(iter(cases.values())).asked
        failures = [
            _failure(layout, exchange, incumbent[row].outcome, self._log.examples[row])
            for row, exchange in cases.items()
        ]
        instructions = system_text(Edit(system=tuple(held)).rewrite([SystemMessage(asked.system)])).strip()
        examples = self._setup.task.examples
        learned, keep = [rule.text for rule in held], [*labels_of(examples), *layout.public]
        plan = ask_for_rules(
            self._setup.proposer,
            instructions,
            failures,
            asked.schema,
            held=learned,
            redact=callable(self._setup.redact) and self._setup.redact,
            keep=keep,
        )
        try:
            [written] = self._log.session.ask({"proposer": plan})
        except BudgetExceededError:
            if self._log.session.gate.is_closed:
                raise
            return []  # The cap may not bear a dear proposer, and still bear other changes.
        if written is None:
            self.rejected += 1
            self._log.spent += Spend(calls=1)
            return []
        (call, reply), budget = written, self._setup.task.budget
        self._log.spent += Spend.of_reply(call.messages, reply, budget, call.role)
        # The system message as it was sent may hold an example's variables.
        own = "\n".join([*layout.site.system, asked.schema, *learned])
        texts = texts_of(examples)
        # What the program retrieved, or a tool returned, is no more the user's own than an example is.
        texts += [f"{each.history}\n{each.request}\n{each.reply}" for each in failures]
        rules = read_rules(reply, "\n".join([own, *layout.site.human]), learned, texts, keep=keep)
        return [rule for rule in rules if layout.is_english or not is_english(rule.text)]


def _failure(layout: Layout, exchange: Exchange, outcome: Outcome, example: Example) -> Failure:
    turns, asked = exchange.turns, exchange.asked
    is_object = len(turns.calls) == 1 and not (turns.reply or asked.has_tools)
    calls = [
        calls_text([{"name": call.name, "args": call.args}]) + f" -> {call.result}" * bool(turns.reply)
        for call in turns.calls
    ]
    wanted = [calls_text(example.tool_calls)] if example.tool_calls is not None and example.has_answer else []
    return Failure(
        request=asked.message + " [with a picture or a file]" * bool(asked.media),
        reply=str(value_of(turns)) if is_object else "\n".join([*calls, turns.reply]).strip(),
        output=outcome.output,
        reference=", then ".join([*wanted, example.answer_text]),
        feedback=outcome.feedback or outcome.error or "",
        history="".join(each.as_text() for each in layout.history(asked)).strip(),
    )


def _merged(held: Sequence[Rule], new: Sequence[Rule]) -> tuple[Rule, ...]:
    """A rule that replaces an earlier one takes its place."""
    rules = list(held)
    for rule in new:
        if (place := next((i for i, each in enumerate(rules) if each.text == rule.replaces), None)) is None:
            rules.append(rule)
        else:
            rules[place] = Rule(text=rule.text, replaces=rules[place].replaces)
    return tuple(rules)
