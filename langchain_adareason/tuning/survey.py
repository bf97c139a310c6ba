"""Finding a program's sites and the form of their replies, from its untouched episodes and with no call."""

from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import fmean, median

from langchain_core.messages import AIMessage
from pydantic import BaseModel

from langchain_adareason.digest import digest
from langchain_adareason.models.budget import Spend
from langchain_adareason.policy.features.pool import Answers, fields_of
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.policy.serving.tuned import Layout
from langchain_adareason.prompting.edit import Shown
from langchain_adareason.prompting.sites import Asked, Sighting, Site, find_sites, site_of, words
from langchain_adareason.prompting.turns import (
    ReplyForm,
    likely_forms,
    reference_of,
    rendered,
    template_of,
    value_of,
)
from langchain_adareason.runs.program import Exchange, Trial
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import RIGHT
from langchain_adareason.tuning.bench import Bench, Episode

_PROOFS = 3
_MOST_PROBED = 400
_EXAMPLES_A_LABEL = 3
_MOST = 0.5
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


class Survey(BaseModel):
    """Journaled, since a retriever may answer otherwise when the run is resumed."""

    sites: list[Surveyed]
    spend: Spend
    """Of a reward that calls a model."""


def survey(bench: Bench, looked: Mapping[int, Episode], *, may_probe: bool) -> Survey:
    """`may_probe`: running the program up to its first request calls no other model."""
    sightings = [
        Sighting(bench.examples[row], x.asked) for row, each in looked.items() for x in each.exchanges
    ]
    surveyor = _Surveyor(bench, looked, find_sites(sightings))
    sites = [surveyor.site(index, may_probe=may_probe) for index in range(len(surveyor.sites))]
    return Survey(sites=[site for site in sites if site], spend=surveyor.spend)


def exchange_at(index: int, sites: Sequence[Site], episode: Episode) -> Exchange | None:
    """The episode's last exchange at one of the `sites`."""
    return next((each for each in reversed(episode.exchanges) if site_of(each.asked, sites) == index), None)


class _Surveyor:
    def __init__(self, bench: Bench, looked: Mapping[int, Episode], sites: list[Site]) -> None:
        self.sites = sites
        self.spend = Spend()
        self._bench = bench
        self._looked = looked

    def site(self, index: int, *, may_probe: bool) -> Surveyed | None:
        examples = self._bench.examples
        seen = {row: x for row, each in self._looked.items() if (x := exchange_at(index, self.sites, each))}
        if not seen:
            return None
        is_always_asked = len(seen) == len(self._looked)
        template = template_of([Sighting(examples[row], each.asked) for row, each in seen.items()])
        form = self._form(index, seen)
        messages = {}
        is_first = all(each.exchanges[:1] == [seen.get(row)] for row, each in self._looked.items())
        if form and not template and is_first and may_probe:
            requests = self._bench.session.first_requests(examples[:_MOST_PROBED], may_skip=True)
            messages = {row: Asked.of(request) for row, request in requests.items()}
        known = {row: each.asked.message for row, each in seen.items()}
        if form and template and is_always_asked:
            known |= {
                row: text
                for row, each in enumerate(examples[:_MOST_PROBED])
                if (text := rendered(template, each))
            }
        answers = [
            (message, reference_of(examples[row]) if form else value_of(seen[row].turns))
            for row, message in known.items()
        ]
        systems = {each.asked.system for each in seen.values()}
        # One request cannot show that nothing of its example is in its system text.
        is_fixed = len(systems) == 1 and (len(seen) > 1 or systems == {""})
        layout = Layout(
            site=self.sites[index],
            system=systems.pop() if is_fixed else None,
            rule=_question_rule(list(known.values()), [examples[row] for row in known]),
            template=template,
            form=form,
            answers=Answers.of(answers),
        )
        lengths = [
            len(str(value_of(each.turns)).split()) - len(examples[row].answer_text.split())
            for row, each in seen.items()
        ]
        is_plain = form is not None and not (
            form.field or layout.site.is_bound or isinstance(answers[0][1], dict)
        )
        return Surveyed(
            layout=layout,
            sample=next(iter(seen.values())).asked,
            messages=messages,
            is_always_asked=is_always_asked,
            is_wordy=median(lengths) >= _REASONING_WORDS,
            reads_reasoning=is_plain and self._proves(index, _AFTER_REASONING, seen),
            reads_a_context=self._reads_a_context(layout, seen),
        )

    def _reads_a_context(self, layout: Layout, seen: Mapping[int, Exchange]) -> bool:
        examples, wording = self._bench.examples, " ".join(layout.site.system + layout.site.human)

        def is_in_context(example: Example, asked: Asked) -> bool:
            whole, own = (
                words(f"{asked.system} {asked.message}"),
                words(f"{wording} {layout.question(asked)}"),
            )
            values = map(words, fields_of(reference_of(example)).values())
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
        turns = [each.turns for each in seen.values()]
        # An answer that came out of nowhere would teach an agent to do without its tools.
        if any(
            len(each.calls) > (not each.reply)
            for episode in self._looked.values()
            for each in (x.turns for x in episode.exchanges)
        ):
            return None
        replies = list(zip((self._bench.examples[row] for row in seen), turns, strict=True))
        forms = {digest(form): form for form in likely_forms(replies, is_bound=self.sites[index].is_bound)}
        return next((form for form in forms.values() if self._proves(index, form, seen)), None)

    def _proves(self, index: int, form: ReplyForm, seen: Mapping[int, Exchange]) -> bool:
        """Whether the program is right when this site replies with the reference, and the others as they did."""
        wrong = [row for row in seen if self._looked[row].outcome.score < RIGHT]
        last = [row for row, each in seen.items() if self._looked[row].exchanges[-1] == each]
        # Only a mended episode shows that a site before the last gives the answer.
        rows = list(dict.fromkeys([*wrong, *last]))[:_PROOFS]
        trials = [self._scripted(index, form, row, seen[row].turns) for row in rows]
        outcomes = [fact.outcome for fact in self._bench.session.try_out(trials)]
        self.spend = sum((each.spend + each.grading for each in outcomes), self.spend)
        return 2 * sum(each.score >= RIGHT for each in outcomes) > len(rows)

    def _scripted(self, index: int, form: ReplyForm, row: int, own: Shown) -> Trial:
        example = self._bench.examples[row]
        replies = {site_of(each.asked, self.sites): each.turns for each in self._looked[row].exchanges}
        replies[index] = form.shown("", reference_of(example), own)

        def editor(asked: Asked) -> AIMessage:
            shown = replies.get(site_of(asked, self.sites), Shown(question=""))
            reply = next(turn for turn in shown.messages(0) if isinstance(turn, AIMessage))
            # OpenAI's parser for `json_schema` reads this field, and not the text.
            if asked.is_bound and isinstance(value := value_of(shown), dict):
                reply.additional_kwargs["parsed"] = value
            return reply

        return Trial(
            self._bench.session.task.program, example, source=digest(list(replies.values())), editor=editor
        )


def _question_rule(messages: Sequence[str], examples: Sequence[Example]) -> QuestionRule:
    questions = [example.text for example in examples]
    # Where all ask much the same, such as "Sum this up", it is the context that tells them apart.
    return QuestionRule.fit(messages, questions if 2 * len(set(questions)) > len(questions) else messages)
