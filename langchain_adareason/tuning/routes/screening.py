"""Asking each candidate each question once. What any route would have done follows from those replies."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from langchain_adareason.evidence.trials import UNTOUCHED, Episode, TrialLog, total
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.gate import DEFAULT_CONCURRENCY
from langchain_adareason.models.introspect import not_applied
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.router import features
from langchain_adareason.prompting.route import Opinion
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tasks.example import Unlabelled
from langchain_adareason.tuning.routes.candidates import (
    ENOUGH_QUESTIONS,
    MOST_QUESTIONS,
    OWN,
    Builder,
    Option,
    model_of,
    plain_candidates,
    price_source,
    reading_of,
)
from langchain_adareason.tuning.routes.cascades import UNREADABLE, Cascade, Floats, ReplyTable
from langchain_adareason.tuning.routes.forecast import LossForecast
from langchain_adareason.tuning.routes.report import PriceSource
from langchain_adareason.tuning.setup import TuningSetup

_PROBES = 3
"""Fewer than the failures that stop a run, so that a candidate which always fails is merely dropped."""
_FIRST_WAVE = 20
_MOST_LEFT_OUT = 0.2
_A_SWITCH_CHANGES = 1.3
_DEARER = 1.1
_CHEAP_TWICE = 0.3
_LOSS_A_DOUBLING, _NEARLY_FREE = 0.02, 0.05
_TRIALS_A_TEST = 3


class Screening:
    """Rows are those of the log, and columns are `candidates`, of which the first is the user's call."""

    def __init__(self, setup: TuningSetup, log: TrialLog, opening: Policy) -> None:
        self._setup, self.log, self._sites = setup, log, opening.sites
        self.builder = Builder(opening, reading_of(setup.task, is_labelled=bool(setup.routes.labelled)))
        self.candidates = plain_candidates(self._setup)
        self.notes: list[str] = []
        self.chose: set[int] = set()
        """Rows whose scores decided which candidates went on, so that no verdict may rest on them."""
        self._episodes: dict[int, dict[Option, Episode]] = {}
        self._tuned = cache(self.builder.alone)
        # A cascade is replayed exactly only where one reply is all that an episode rests on.
        looked = [each for episodes in self.log.episodes.values() for each in episodes if each.exchanges]
        self._asks_once = len(self._sites) == 1 and all(len(each.exchanges) == 1 for each in looked)
        self.may_cascade = (
            self._asks_once
            and all(each.outcome.spend.calls == 1 for each in looked)
            and not any(x.asked.has_tools for each in looked for x in each.exchanges)
        )

    def begin(self) -> None:
        """Find on a few questions which candidates are worth the rest of the budget."""
        if len(self.candidates) == 1:
            return
        labelled = len(self.log.examples)
        first = list(range(min(_FIRST_WAVE, labelled // 4, max(0, labelled - FEWEST_PAIRS))))
        first += range(labelled, len(self.log.questions))[: _FIRST_WAVE - len(first)]
        self._play(first[:_PROBES] or [0])
        self.candidates = [each for each in self.candidates if self._works(each)]
        if len(self.candidates) == 1:
            return
        self.candidates += self._variants()
        self._play(list(self._episodes))
        self._play(first[: self._affordable() // 3])
        if self._setup.routes.max_loss is not None:
            costs = self._costs()
            self.candidates = [c for c, cost in zip(self.candidates, costs, strict=True) if cost <= _DEARER]
        self._keep_to_budget()

    def finish(self) -> None:
        """Ask the other questions, the labelled ones first. Waves shrink, since their cost is only a guess."""
        waiting = [
            row for row in range(len(self.log.questions))[:MOST_QUESTIONS] if row not in self._episodes
        ]
        while len(self.candidates) > 1 and (wave := waiting[: (self._affordable() + 1) // 2]):
            self._play(wave)
            waiting = waiting[len(wave) :]

    @property
    def rows(self) -> list[int]:
        """Those that every candidate was asked, and the user's call answered."""
        return sorted(
            row
            for row, episodes in self._episodes.items()
            if all(each in episodes for each in self.candidates) and episodes[OWN].outcome.status != "failed"
        )

    @property
    def is_priced(self) -> bool:
        """Whether costs are in dollars, and not in tokens."""
        return bool(self._total(OWN).dollars)

    def outcomes(self) -> list[list[Outcome]]:
        """A model of unknown price must not pass for free, so its tokens cost what the user's do."""
        own = self._total(OWN)
        rate, unknown = (
            own.dollars / (own.weighted_tokens or 1),
            {k for k, v in self.prices().items() if v == "unknown"},
        )

        def priced(candidate: Option, outcome: Outcome) -> Outcome:
            if candidate.arm.model not in unknown or outcome.spend.dollars:
                return outcome
            spend = outcome.spend.model_copy(update={"dollars": rate * outcome.spend.weighted_tokens})
            return outcome.model_copy(update={"spend": spend})

        columns = {each: self._once_warm(each) for each in self.candidates}
        return [[priced(each, column[row]) for each, column in columns.items()] for row in self.rows]

    def replies(self) -> ReplyTable:
        is_priced, cells = self.is_priced, []
        for row, outcomes in zip(self.rows, self.outcomes(), strict=True):
            question, numbers = self.log.questions[row], {None: UNREADABLE}
            said = [self._said(question.text, outcome) for outcome in outcomes]
            for candidate, outcome, answer in zip(self.candidates, outcomes, said, strict=True):
                exchanges = self._episodes[row][candidate].exchanges
                opinion = (exchanges and exchanges[-1].opinion) or Opinion(None)
                cells.append(
                    (
                        numbers.setdefault(opinion.answer, len(numbers)),  # type: ignore[arg-type]
                        opinion.probability or 0.0,
                        outcome.spend.dollars if is_priced else outcome.spend.weighted_tokens,
                        np.nan if isinstance(question, Unlabelled) else outcome.score,
                        (answer, outcome.score) != (said[0], outcomes[0].score),
                    )
                )
        table = np.array(cells, float).reshape(-1, len(self.candidates), 5).transpose(2, 0, 1)
        return ReplyTable(table[0].astype(np.intp), table[1], table[2], table[3], table[4] > 0)

    def features(self) -> Floats | None:
        """What a choice by kind of question would see of each row, where there can be one."""
        exchanges = [self._episodes[row][OWN].exchanges for row in self.rows]
        if not (self._asks_once and all(exchanges)):
            return None
        asked = [each[0].asked for each in exchanges]
        directions = self.log.embed([self._sites[0].layout.question(each) for each in asked])
        return features([each.message for each in asked], directions).astype(float)

    def prices(self) -> dict[str, PriceSource]:
        """Where the price of each model that answered came from. The user's own is ""."""
        # A reply may name a model that the list knows, where its client does not.
        return {
            each.arm.model: "listed"
            if self._total(each).listed_calls
            else price_source(self._setup, each.arm.model)
            for each in self.candidates
        }

    def _play(self, rows: Sequence[int]) -> None:
        for candidate in self.candidates:
            tuned = UNTOUCHED if candidate == OWN else self._tuned(self._rated(candidate))
            for row, episode in self.log.play(tuned, rows).items():
                self._episodes.setdefault(row, {})[candidate] = episode

    def _once_warm(self, candidate: Option) -> dict[int, Outcome]:
        """The first calls fill the provider's cache. That is paid for once, and is no part of a question's cost."""
        outcomes = {row: each[candidate].outcome for row, each in self._episodes.items() if candidate in each}
        if warm := [each.spend for each in outcomes.values() if each.spend.cached_tokens]:
            usual = {"spend": sum(warm, Spend()) // len(warm)}
            for row in list(outcomes)[: self._setup.options.get("max_concurrency", DEFAULT_CONCURRENCY)]:
                if not outcomes[row].spend.cached_tokens:
                    outcomes[row] = outcomes[row].model_copy(update=usual)
        return outcomes

    def _rated(self, candidate: Option) -> Option:
        arm = candidate.arm
        settings = {"logprobs": True, "thinking": arm.thinking}
        can_draft = self.may_cascade and not arm.thinking and not arm.is_resampled
        return candidate.but(is_rated=can_draft and not not_applied(model_of(self._setup, arm), settings))

    def _works(self, candidate: Option) -> bool:
        """A switch that leaves the length of replies as it was has switched nothing."""
        outcomes = [episodes[candidate].outcome for episodes in self._episodes.values()]
        if candidate != OWN and all(each.status == "failed" for each in outcomes):
            self.notes.append(f"Left out, since its first calls failed: {candidate.arm.name()}.")
            return False
        if (on := candidate.arm.thinking) is None:
            return True
        switched, usual = (
            self._total(each).output_tokens for each in (candidate, candidate.but(thinking=None))
        )
        more, less = (switched, usual) if on else (usual, switched)
        return more > _A_SWITCH_CHANGES * less and not any(
            "thinking" in each.not_applied for each in outcomes
        )

    def _variants(self) -> list[Option]:
        """With the tuned prompt, at one site alone, and a second opinion where no other model can give one."""
        others, found = self.candidates[1:], []
        if self.builder.edited.is_edited:
            found += [each.but(is_plain=False) for each in self.candidates]
        if len(self._sites) > 1:
            found += [each._replace(site=site) for site in range(len(self._sites)) for each in others]
        cheap = [
            each for each, cost in zip(self.candidates, self._costs(), strict=True) if cost <= _CHEAP_TWICE
        ]
        if self.may_cascade and len(cheap) == 1:
            found.append(cheap[0].but(is_resampled=True))
        return found

    def _keep_to_budget(self) -> None:
        """Drop the least promising candidates, until the rest can be asked enough questions."""
        wanted = min((1 - _MOST_LEFT_OUT) * len(self.log.questions), ENOUGH_QUESTIONS) - len(self._episodes)
        while self.rows and self.candidates[2:] and self._affordable() < wanted:
            losses = LossForecast.of(
                self.replies(), [Cascade(last=arm) for arm in range(len(self.candidates))]
            ).losses
            demerits = losses + _LOSS_A_DOUBLING * np.log2(self._costs().clip(_NEARLY_FREE))
            resampled = [each.arm.is_resampled for each in self.candidates]
            worst = self.candidates.pop(1 + int((demerits + resampled)[1:].argmax()))
            self.notes.append(
                f"Dropped as the least promising, to fit the budget: {self.builder.name_of(worst)}."
            )
            self.chose = set(self._episodes)

    def _affordable(self) -> int:
        """How many more rows every candidate can be asked, beside the test examples."""
        task, count = self._setup.task, len(self._episodes)
        own = self._total(OWN, with_grading=True)
        tests = min(len(task.held_out), task.budget.affordable(Spend(), own, count) // (3 * _TRIALS_A_TEST))
        cost = sum((self._total(each, with_grading=True) for each in self.candidates), Spend())
        return task.budget.affordable(
            self.log.spent + own * ((tests + len(self._setup.must_keep)) * _TRIALS_A_TEST) // count,
            cost,
            count,
        )

    def _costs(self) -> Floats:
        """As shares of the user's."""
        costs = self.replies().costs.sum(axis=0)
        return np.asarray(costs / (costs[0] or 1))

    def _total(self, candidate: Option, *, with_grading: bool = False) -> Spend:
        episodes = [each[candidate] for each in self._episodes.values() if candidate in each]
        return total(episodes, with_grading=with_grading)

    def _said(self, question: str, outcome: Outcome) -> str | None:
        """The program's answer, read alike with and without a reference."""
        if outcome.error:
            return None
        return self.builder.reading.read(question, outcome.output)[0] or outcome.output.strip().casefold()
