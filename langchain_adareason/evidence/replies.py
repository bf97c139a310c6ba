"""Finding a whole, right reply for each example at one site. What has none is not shown."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from math import ceil

from langchain_adareason.evidence.proofs import PASSING, exchange_at, replies_in, scripted
from langchain_adareason.evidence.survey import MOST_PROBED, Surveyed
from langchain_adareason.evidence.trials import Episode, TrialLog
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.excerpts import CONTEXT_ROOM
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.prompting.template import followed_by, quoted
from langchain_adareason.prompting.turns import ReplyForm
from langchain_adareason.runs.program import Exchange, Trial

_TOLD = (
    "The right answer is known to be: {}\nReply as you usually would, in the language of the question, and reach "
    "that answer without saying that it was given."
)
_TOLD_TO_CALL_NONE = "This needs no tool. Reply to it without calling one."
_CALL_AS_TEXT = re.compile(r'<tool_call>|"name":\s*"\w+",\s*"(?:arguments|parameters)":')
_WAVE, _MOSTLY_FAILS = 8, 4
"""Replies are written eight at a time, until fewer than one in four is right."""


class Replies:
    """A reply is made from the reference, or is the model's own from a run that earned full marks."""

    def __init__(self, log: TrialLog, sites: Sequence[Surveyed], index: int) -> None:
        self._log = log
        self._index = index
        self._site = sites[index]
        self._sites = [each.layout.site for each in sites]
        self._proofs: dict[tuple[int, bool], Episode] = {}
        self._written: dict[int, Exchange] = {}
        self._first_rows: dict[str, int] = {}

    def seen(self, row: int) -> list[tuple[Episode, Exchange]]:
        """The row's episodes so far that reached this site."""
        episodes = self._log.episodes.get(row, ())
        return [(each, x) for each in episodes if (x := exchange_at(self._index, self._sites, each))]

    def prove(self, rows: Sequence[int]) -> None:
        """Pass each reply that a reference gives through the program and the reward, where that is free."""
        form, examples = self._site.layout.form, self._log.examples
        if form is None or form.free or not self._site.is_free_to_prove:
            return
        rows = [row for row in rows if row < MOST_PROBED] if form.tools and self._log.runs_tools else rows
        keys = {row: self._proof_key(row) for row in rows if self._is_given(row, form)}
        new = {key: row for row, key in keys.items() if key not in self._proofs}
        trials = [
            self._trial(row, form.reply(examples[row], is_parallel=not self._site.loops))
            for row in new.values()
        ]
        self._proofs.update(zip(new, self._log.try_out(trials), strict=True))

    def write(self, most_trials: int) -> None:
        """Have the model write what a reference lacks: free fields, or the last turn after its tool calls."""
        form, examples = self._site.layout.form, self._log.examples
        if form is None:
            return
        rows = [row for row in range(min(len(examples), MOST_PROBED)) if self._is_lacking(row, form)]
        calling = [row for row in rows if form.tools and examples[row].tool_calls]
        for alike in (calling, [row for row in rows if row not in calling]):
            if (
                not self._write(alike[: ceil(most_trials * len(alike) / (len(rows) or 1))], form)
                and alike is calling
            ):
                self._relay([row for row in calling if row not in self._written], form)

    def _write(self, rows: Sequence[int], form: ReplyForm) -> bool:
        """Whether it went on to the end."""
        waves = (rows[start : start + _WAVE] for start in range(0, len(rows), _WAVE))
        return all(
            _MOSTLY_FAILS * self._keep({r: self._writing(r, form) for r in wave}) >= len(wave)
            for wave in waves
        )

    def _relay(self, rows: Sequence[int], form: ReplyForm) -> None:
        """A model that goes on calling tools writes no last turn, so the tools' own results stand as that."""
        replies = {row: self._calls(row, form) for row in rows} if self._site.is_free_to_prove else {}
        ran = self._log.try_out([self._trial(row, reply) for row, reply in replies.items()])
        for row, episode in zip(replies, ran, strict=True):
            exchange = self._if_flawless(episode)
            # A long result is a record, and nothing to say to a customer.
            if exchange and len(said := "\n".join(c.result for c in exchange.turns.calls)) <= CONTEXT_ROOM:
                turns = exchange.turns.model_copy(update={"reply": said})
                self._written[row] = exchange.model_copy(update={"turns": turns})

    def _keep(self, trials: Mapping[int, Trial]) -> int:
        """Play these by their row, and count those that end right."""
        played = zip(trials, self._log.try_out(list(trials.values())), strict=True)
        found = {row: exchange for row, episode in played if (exchange := self._if_flawless(episode))}
        self._written |= found
        return len(found)

    def whole(self, row: int) -> Exchange | None:
        """An exchange of the model's own that is right as a whole, or one that was written for the reference."""
        form = self._site.layout.form
        for episode, exchange in self.seen(row):
            is_right = form is None and episode.is_right and not episode.outcome.was_cut_off
            if (episode.is_flawless or is_right) and not _has_a_stray_call(exchange):
                return exchange
        return self._written.get(row)

    def made(self, row: int) -> Shown | None:
        """The reply that the reference alone gives, if it has passed."""
        form = self._site.layout.form
        if form is None or form.free or not self._is_given(row, form):
            return None
        reply = form.reply(self._log.examples[row])
        if (proof := self._proofs.get(self._proof_key(row))) is None:
            return None if form.tools else reply  # Its form passed on other examples.
        if form.tools:
            return exchange.turns if (exchange := self._if_flawless(proof)) else None
        return (
            reply
            if proof.is_right or (proof.outcome.score >= PASSING and not self._is_bettered(row, proof))
            else None
        )

    def _is_bettered(self, row: int, proof: Episode) -> bool:
        return any(each.outcome.score > proof.outcome.score for each, _ in self.seen(row))

    def _is_given(self, row: int, form: ReplyForm) -> bool:
        """Whether the reference says all that the program's model must."""
        example = self._log.examples[row]
        if not form.tools:
            return True
        has_last_turn = bool(example.last_turn) and not self._site.ends_in_a_call
        return example.tool_calls is not None and (
            has_last_turn or bool(example.tool_calls and not self._site.loops)
        )

    def _is_lacking(self, row: int, form: ReplyForm) -> bool:
        calls = self._log.examples[row].tool_calls
        can_be_written = form.free or (
            form.tools and calls is not None and all(c["name"] in form.tools for c in calls)
        )
        return bool(can_be_written) and not (self.whole(row) or self.made(row))

    def _proof_key(self, row: int) -> tuple[int, bool]:
        """Where other sites reply too, a proof is taken again once their replies to this row are known."""
        example = self._log.examples[row]
        if row >= MOST_PROBED and example.tool_calls is None:  # Past so many, each answer is proved once.
            row = self._first_rows.setdefault(example.answer_text, row)
        return row, len(self._sites) > 1 and bool(self.seen(row))

    def _if_flawless(self, episode: Episode) -> Exchange | None:
        exchange = exchange_at(self._index, self._sites, episode)
        return exchange if exchange and episode.is_flawless and not _has_a_stray_call(exchange) else None

    def _trial(self, row: int, reply: Shown) -> Trial:
        """Other sites reply as they did to this row, or else to any."""
        played = next(each for r in chain([row], self._log.episodes) for each, _ in self.seen(r))
        return scripted(self._log, row, self._sites, replies_in(played, self._sites) | {self._index: reply})

    def _calls(self, row: int, form: ReplyForm) -> Shown:
        """The reference's calls alone."""
        reply = form.reply(self._log.examples[row], is_parallel=not self._site.loops)
        return reply.model_copy(update={"reply": ""})

    def _writing(self, row: int, form: ReplyForm) -> Trial:
        example, is_english = self._log.examples[row], self._site.layout.is_english
        if form.tools:
            told = _TOLD_TO_CALL_NONE if is_english else f"✗ {', '.join(form.tools)}"
        else:
            told = _TOLD.format(example.answer_text) if is_english else f"✓ {example.answer_text}"
        telling = Edit(question=followed_by(quoted(told)))
        reply = self._calls(row, form) if form.tools and example.tool_calls else telling
        return scripted(self._log, row, self._sites, {self._index: reply}, may_ask=True)


def _has_a_stray_call(exchange: Exchange) -> bool:
    """A small model may end by writing another call as text, which no reward of calls would see."""
    return exchange.asked.has_tools and bool(_CALL_AS_TEXT.search(exchange.turns.reply))
