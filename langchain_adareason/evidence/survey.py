"""Finding a program's sites and the form of their replies, from its untouched episodes and with no call."""

from collections import ChainMap, Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import islice, takewhile
from statistics import fmean, median

from pydantic import BaseModel

from langchain_adareason.digest import digest
from langchain_adareason.evidence.proofs import PASSING, exchange_at, replies_in, scripted
from langchain_adareason.evidence.trials import Episode, TrialLog, total
from langchain_adareason.models.budget import Spend
from langchain_adareason.policy.features.pool import Answers, fields_of
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.policy.layout import Layout, is_copied
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.prompting.sites import Asked, Sighting, find_sites, site_of
from langchain_adareason.prompting.turns import (
    TOOL,
    ReplyForm,
    likely_forms,
    reference_of,
    rendered,
    template_of,
    value_of,
)
from langchain_adareason.prompting.wording import Wording, tools_in
from langchain_adareason.runs.program import Exchange
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.language import foreign_share, is_english, is_foreign
from langchain_adareason.tasks.privacy import private_values, redacted
from langchain_adareason.tasks.reading.words import terms

_PROOFS = 3
MOST_PROBED = 400
_EXAMPLES_A_LABEL = 3
_MOST = 0.5
_MOST_INSTRUCTIONS, _SHORTEST_INSTRUCTION = 6, 40
_MOST_COMPARED = 20
_REASONING_WORDS = 20
_AFTER_REASONING = ReplyForm(before="I have gone through it, one step at a time.\nAnswer: ")


class Surveyed(BaseModel):
    """What is known of one site."""

    layout: Layout
    sample: Asked
    messages: dict[int, Asked]
    """Its request for each row where that is known without running the model, and no template makes it."""
    is_always_asked: bool
    is_wordy: bool
    """Whether the model's replies are far longer than the references."""
    reads_reasoning: bool
    """Whether the program and the reward find an answer that follows reasoning."""
    reads_a_context: bool = False
    """Whether its answers stand in text that comes with the question."""
    is_free_to_prove: bool = False
    """Whether the program and the reward can try a made-up reply without a call."""
    loops: bool = False
    """Whether the program runs the tools that are called and asks again, as an agent does."""
    ends_in_a_call: bool = False
    """Whether such an agent gives its answer by a call too, as for a `response_format`."""


class Survey(BaseModel):
    """Journaled, since a retriever may answer otherwise when the run is resumed."""

    sites: list[Surveyed]
    spend: Spend
    """Of a reward that calls a model."""


def survey(log: TrialLog, looked: Mapping[int, Episode], *, may_probe: bool) -> Survey:
    """`may_probe`: running the program up to its first request calls no other model."""
    surveyor = _Surveyor(log, looked)
    sites = [surveyor.site(index, may_probe=may_probe) for index in range(len(surveyor.sites))]
    return Survey(sites=[site for site in sites if site], spend=surveyor.spend)


def is_made_by_template(layout: Layout, sample: Asked, example: Example) -> bool:
    """Whether all that is shown of the example's request is the text of its last message."""
    has_more = layout.has_history or layout.shows_system or len(sample.media) > len(layout.wording.media)
    return bool(layout.template) and not (has_more or example.history or example.has_media)


class _Surveyor:
    def __init__(self, log: TrialLog, looked: Mapping[int, Episode]) -> None:
        self.spend = Spend()
        self._log = log
        self._looked = looked
        self._supplied = Counter(
            text for each in looked.values() for x in each.exchanges for text, _ in x.supplied
        )
        self.sites = find_sites(
            [self._sighting(row, x) for row, each in looked.items() for x in each.exchanges]
        )

    def _sighting(self, row: int, exchange: Exchange) -> Sighting:
        def is_wording(text: str) -> bool:
            """An instruction may be passed to a prompt as a variable."""
            is_usual = _MOST_INSTRUCTIONS * self._supplied[text] >= len(self._looked)
            return is_usual and len(text) >= _SHORTEST_INSTRUCTION and not private_values(text)

        earlier = takewhile(lambda each: each.asked != exchange.asked, self._looked[row].exchanges)
        supplied = [text for text, is_retrieved in exchange.supplied if is_retrieved or not is_wording(text)]
        replies = (each.turns.reply.strip() for each in earlier)
        return Sighting(self._log.examples[row], exchange.asked, (*supplied, *replies))

    def site(self, index: int, *, may_probe: bool) -> Surveyed | None:
        examples = self._log.examples
        seen = {row: x for row, each in self._looked.items() if (x := exchange_at(index, self.sites, each))}
        if not seen:
            return None
        is_always_asked = len(seen) == len(self._looked)
        template = template_of([Sighting(examples[row], each.asked) for row, each in seen.items()])
        spent = self.spend
        form = self._form(index, seen)
        loops = form is not None and bool(form.tools) and self._loops(index, form, seen)
        known = {row: each.asked.message for row, each in seen.items()}
        if form and template and is_always_asked:
            texts = (rendered(template, each) for each in examples[:MOST_PROBED])
            known |= {row: text for row, text in enumerate(texts) if text}
        answers = [
            (message, form.reference(examples[row]) if form else value_of(seen[row].turns))
            for row, message in known.items()
        ]
        kinds = Answers.of(answers, labelled=[TOOL] if form and form.tools else [])
        layout = self._layout(index, seen, known).model_copy(
            update={"template": template, "form": form, "answers": kinds}
        )
        reads_a_context = self._reads_a_context(layout, seen)
        if reads_a_context and not self._reads_a_context(layout, seen, in_message=True):
            layout = layout.model_copy(update={"shows_system": True})
        messages = {}
        is_first = is_always_asked and all(
            self._looked[row].exchanges[0].asked == x.asked for row, x in seen.items()
        )
        sample = next(iter(seen.values())).asked
        has_template = all(is_made_by_template(layout, sample, each) for each in examples[:MOST_PROBED])
        if form and not has_template and is_first and may_probe:
            requests = self._log.session.first_requests(examples[:MOST_PROBED], may_skip=True)
            messages = {row: Asked.of(request) for row, request in requests.items()}
        lengths = [
            len(str(value_of(each.turns)).split()) - len(examples[row].answer_text.split())
            for row, each in seen.items()
        ]
        is_plain = form is not None and not (
            form.field or layout.site.is_bound or isinstance(answers[0][1], dict)
        )
        return Surveyed(
            layout=layout,
            sample=sample,
            messages=messages,
            is_always_asked=is_always_asked,
            is_wordy=median(lengths) >= _REASONING_WORDS,
            reads_reasoning=is_plain and self._proves(index, _AFTER_REASONING, seen),
            reads_a_context=reads_a_context,
            is_free_to_prove=self.spend == spent,
            loops=loops,
            ends_in_a_call=loops and _ends_in_a_call([each.turns for each in seen.values()], examples),
        )

    def _layout(self, index: int, seen: Mapping[int, Exchange], messages: Mapping[int, str]) -> Layout:
        """As far as the requests tell. `messages` are those that are known, by their row."""
        examples, site = self._log.examples, self.sites[index]
        sightings = [self._sighting(row, each) for row, each in seen.items()]
        counts = Counter(each.answer_text for each in examples)
        labels = [text for text, count in counts.items() if count >= _EXAMPLES_A_LABEL]
        asked = (x.asked for each in self._looked.values() for x in each.exchanges)
        wording = Wording.of(
            sightings, {each.schema for each in asked if site_of(each, self.sites) == index}, labels
        )
        chats = [
            each
            for each in sightings
            if each.example.history and not each.asked.history[len(wording.turns) :]
        ]
        in_system = any(each.example.history[-1].text in each.asked.system for each in chats)
        as_text = in_system or any(each.example.history[-1].text in each.asked.message for each in chats)
        prompt, first = " ".join(site.system + site.human), sightings[0].asked
        rows = [examples[row] for row in messages]
        # What the prompt itself says, such as the address of a help desk, goes out with every request anyway.
        own = (value for value in private_values(f"{first.system}\n{first.message}") if wording.holds(value))
        public = {*own, *private_values(first.schema), *_private_labels(examples)}
        return Layout(
            site=site,
            wording=wording,
            system=first.system if len(wording.system) == 1 else None,
            rule=_question_rule(list(messages.values()), rows, is_whole=as_text).without(
                partial(self._is_private, public)
            ),
            is_english=is_english(prompt)
            or not (is_foreign(prompt) or foreign_share([each.text for each in rows]) > _MOST),
            has_history=any(each.asked.history[len(wording.turns) :] for each in sightings),
            has_history_as_text=as_text,
            shows_system=in_system,
            public=tuple(sorted(public)),
        )

    def _is_private(self, public: Collection[str], text: str) -> bool:
        """Of text that every request had, which may still be one customer's."""
        redact = self._log.session.task.options.get("redact", True)
        return redacted(text, redact, keep=public) != text

    def _reads_a_context(
        self, layout: Layout, seen: Mapping[int, Exchange], *, in_message: bool = False
    ) -> bool:
        examples, wording = self._log.examples, " ".join(layout.site.system + layout.site.human)

        def is_in_context(example: Example, asked: Asked) -> bool:
            whole, own = (
                terms(asked.message if in_message else f"{asked.system} {asked.message}"),
                terms(f"{wording} {layout.question(asked)}"),
            )
            values = map(terms, fields_of(reference_of(example)).values())
            return any(value <= whole and not value <= own for value in values)

        own = fmean(is_in_context(examples[row], each.asked) for row, each in seen.items())
        answers = {each.answer_text: each for each in examples}
        if _EXAMPLES_A_LABEL * len(answers) > len(examples):
            return own > _MOST
        # A context may hold a label by chance, or list them all, and then it holds the wrong ones as often.
        wrong = [
            is_in_context(other, each.asked)
            for row, each in seen.items()
            for text, other in islice(answers.items(), _MOST_COMPARED)
            if text != examples[row].answer_text
        ]
        return own - fmean(wrong or [1]) > _MOST

    def _form(self, index: int, seen: Mapping[int, Exchange]) -> ReplyForm | None:
        examples, asked = self._log.examples, next(iter(seen.values())).asked
        if asked.has_tools and any(each.tool_calls is not None for each in examples):
            return ReplyForm(tools=dict(ChainMap(*(tools_in(each.asked.schema) for each in seen.values()))))
        # An answer that came out of nowhere would teach an agent to do without its tools.
        if any(
            len(x.turns.calls) > (not x.turns.reply) for each in self._looked.values() for x in each.exchanges
        ):
            return None
        replies = [(examples[row], each.turns) for row, each in seen.items()]
        forms = {digest(form): form for form in likely_forms(replies, asked, examples)}
        return next((form for form in forms.values() if self._proves(index, form, seen)), None)

    def _proves(self, index: int, form: ReplyForm, seen: Mapping[int, Exchange]) -> bool:
        """Whether the program is right when this site replies with the reference, and the others as they did."""
        looked, examples = self._looked, self._log.examples
        wrong = [row for row in seen if looked[row].outcome.score < PASSING]
        flawed = [row for row in seen if not looked[row].is_flawless]
        last = [row for row, each in seen.items() if looked[row].exchanges[-1].turns == each.turns]
        # Only a mended episode shows that a site before the last gives the answer, or that a field holds it.
        rows = list(dict.fromkeys((flawed or last) if form.field else [*wrong, *last]))[:_PROOFS]
        episodes = self._try_out(index, {row: form.reply(examples[row], seen[row].turns) for row in rows})
        is_right = [each.is_flawless if form.free else each.outcome.score >= PASSING for each in episodes]
        return 2 * sum(is_right) > len(rows)

    def _loops(self, index: int, form: ReplyForm, seen: Mapping[int, Exchange]) -> bool:
        examples = self._log.examples
        rows = [row for row in seen if examples[row].tool_calls][:_PROOFS]
        episodes = self._try_out(index, {row: form.reply(examples[row]).closed() for row in rows})
        return any(x.turns.calls and x.turns.reply for each in episodes for x in each.exchanges)

    def _try_out(self, index: int, replies: Mapping[int, Shown]) -> list[Episode]:
        """With these replies of one site, by their row. The other sites reply as they did."""
        trials = [
            scripted(self._log, row, self.sites, replies_in(self._looked[row], self.sites) | {index: reply})
            for row, reply in replies.items()
        ]
        episodes = [Episode(fact.outcome, fact.exchanges) for fact in self._log.session.try_out(trials)]
        self.spend += total(episodes, with_grading=True)
        return episodes


def _ends_in_a_call(replies: Sequence[Shown], examples: Sequence[Example]) -> bool:
    wanted = {call["name"] for each in examples for call in each.tool_calls or ()}
    endings = [not each.reply and bool(each.calls) and each.calls[-1].name not in wanted for each in replies]
    return fmean(endings) > _MOST


def _private_labels(examples: Sequence[Example]) -> set[str]:
    """Those that several examples have as their answer and not in their question, such as a team's address."""
    counts = Counter(
        value
        for each in examples[:MOST_PROBED]
        for value in fields_of(reference_of(each)).values()
        if private_values(value) == [value] and not is_copied(value, f"{each.conversation} {each.variables}")
    )
    return {value for value, count in counts.items() if count >= _EXAMPLES_A_LABEL}


def _question_rule(messages: Sequence[str], examples: Sequence[Example], *, is_whole: bool) -> QuestionRule:
    questions = [example.text for example in examples]
    # Where all ask much the same, such as "Sum this up", it is the context that tells them apart.
    is_telling = 2 * len(set(questions)) > len(questions) and not is_whole
    return QuestionRule.fit(messages, questions if is_telling else messages)
