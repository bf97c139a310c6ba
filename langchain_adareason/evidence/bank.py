"""What one site has to show, from the examples and the episodes so far."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from langchain_adareason.evidence.example_set import ExampleSet
from langchain_adareason.evidence.proofs import exchange_at
from langchain_adareason.evidence.replies import Replies
from langchain_adareason.evidence.survey import Surveyed, is_made_by_template
from langchain_adareason.evidence.trials import Episode, TrialLog
from langchain_adareason.policy.features.pool import Pool, Stored, Vectors, public_terms
from langchain_adareason.policy.matching import find
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.turns import rendered, value_of
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.preview import text_tokens
from langchain_adareason.runs.program import Exchange
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.language import foreign_share
from langchain_adareason.tasks.privacy import Redact

_MOST_READ = 200
_MOST_FOREIGN = 0.2


class ExampleBank:
    """The examples of the site at `index`. It grows when `refresh` takes in the latest episodes."""

    def __init__(
        self, log: TrialLog, sites: Sequence[Surveyed], index: int, redact: Redact, start: Policy
    ) -> None:
        self.log = log
        self.site = sites[index]
        self.earlier = find(start.sites, self.site.sample) or SitePolicy()
        """What the policy that the run starts from has at this site."""
        self.withheld: set[int] = set()
        """The rows that have a right reply, and yet cannot be shown without a leak."""
        self.has_a_wordy_site = any(each.is_wordy for each in sites)
        """Whether the model writes at length under any of the program's prompts."""
        self._sites, self._index, self._redact = [each.layout.site for each in sites], index, redact
        self._replies = Replies(log, sites, index)
        self._sets: dict[bool, ExampleSet] = {}
        self._stored: dict[int, Stored] = {}

    def write(self, most_trials: int) -> None:
        """Pay for the replies that the references do not give whole."""
        self._replies.prove(self._known_rows())
        self._replies.write(most_trials)

    def refresh(self) -> None:
        for worked, known in self._sets.items():
            if worked or len(self._stored) < len(self.log.examples):
                found = self._found(worked=worked)
                if worked or len(found) > len(known.examples):
                    self._sets[worked] = ExampleSet(found, self.log.embed)

    def policy(self, recipe: Recipe, scope: Vectors | None = None) -> SitePolicy:
        pool = (
            self.showable(worked=recipe.worked).pool(recipe)
            if recipe.count or recipe.has_gazetteer
            else Pool()
        )
        scope = scope if recipe != Recipe() else None
        return SitePolicy(self.site.layout, recipe, pool, self.earlier.corrections, scope)

    def tokens(self, recipe: Recipe) -> float:
        """About how many a request has under this recipe."""
        shown = recipe.count and recipe.count * self.showable(worked=recipe.worked).tokens_each
        return text_tokens(self.site.sample.system + self.site.sample.message) + shown

    def exchange(self, episode: Episode) -> Exchange | None:
        return exchange_at(self._index, self._sites, episode)

    def replies_to(self, recipe: Recipe) -> Iterator[tuple[int, Exchange]]:
        """By row and then by age, the exchanges of this recipe, also from before it changed any reply."""
        alike = recipe.calibrated(None), recipe.calibrated(None).grounded(None)
        for row, episodes in sorted(self.log.episodes.items()):
            for each in episodes:
                if exchange := self.exchange(each):
                    site = find(each.policy.sites, exchange.asked) or SitePolicy()
                    if site.recipe.calibrated(None) in alike:
                        yield row, exchange

    def showable(self, *, worked: bool = False) -> ExampleSet:
        """With `worked`, those whose reply has its reasoning."""
        if worked not in self._sets:
            self._sets[worked] = ExampleSet(self._found(worked=worked), self.log.embed)
        return self._sets[worked]

    @property
    def has_labels(self) -> bool:
        """Whether each of its answers is one of a few."""
        form = self.site.layout.form
        return form is not None and not form.tools and all(each.label for each in self.showable().examples)

    @cached_property
    def is_english(self) -> bool:
        """Whether its prompt and nearly all of its questions are."""
        return (
            self.site.layout.is_english
            and foreign_share([each.text for each in self.log.examples]) <= _MOST_FOREIGN
        )

    @cached_property
    def needs_working_out(self) -> bool:
        """Whether most answers are numbers, choices, or yes and no."""
        forms = infer_forms(self.log.examples[:_MOST_READ])
        return 2 * sum(form.kind in {"number", "choice", "yes_no"} for form in forms) > len(forms)

    @property
    def is_reasoned(self) -> bool:
        """Whether the model already works its answers out at length."""
        form = self.site.layout.form
        return bool(self.site.is_wordy and self.needs_working_out and form and not (form.free or form.tools))

    @property
    def first_outcomes(self) -> list[Outcome]:
        """The baseline's, which plays each row first."""
        return [episodes[0].outcome for episodes in self.log.episodes.values() if episodes]

    def _found(self, *, worked: bool) -> list[Stored]:
        rows = self._known_rows()
        if worked:
            return self._with_earlier([each for row in rows if (each := self._worked(row))], worked=True)
        self._replies.prove(new := [row for row in rows if row not in self._stored])
        for row in new:
            asked, reply = self._asked(row), self._replies.made(row)
            if not (asked and reply) and (own := self._replies.whole(row)):
                asked, reply = own.asked, own.turns
            if asked and reply and (stored := self._store(row, asked, reply)):
                self._stored[row] = stored
        return self._with_earlier([self._stored[row] for row in rows if row in self._stored], worked=False)

    def _with_earlier(self, found: list[Stored], *, worked: bool) -> list[Stored]:
        """A new example takes the place of an earlier one, but not of a correction."""
        earlier = self.earlier
        kept = [*earlier.pool.examples] * (worked == earlier.recipe.worked)
        corrections = [*earlier.corrections.examples] * (not worked)
        if not kept + corrections:
            return found
        corrected, new = ({_asked_in(each) for each in part} for part in (corrections, found))
        old = [each for each in kept if _asked_in(each) not in corrected and _asked_in(each) not in new]
        return [*(each for each in found if _asked_in(each) not in corrected), *old, *corrections]

    def _worked(self, row: int) -> Stored | None:
        """With its reasoning: the example's rationale, or the longest of the model's right replies."""
        example, asked = self.log.examples[row], self._asked(row)
        right = [
            x.turns for each, x in self._replies.seen(row) if each.is_right and not each.outcome.was_cut_off
        ]
        if example.rationale and self.site.reads_reasoning:
            right = [Shown(question="", reply=example.worked_answer)]
        return self._store(row, asked, max(right, key=_length)) if asked and right else None

    def _known_rows(self) -> list[int]:
        """Those whose request is known."""
        rows = range(len(self.log.examples))
        return [row for row in rows if row in self._stored or self._asked(row) or self._replies.whole(row)]

    def _asked(self, row: int) -> Asked | None:
        site, example = self.site, self.log.examples[row]
        if seen := self._replies.seen(row):
            return seen[0][1].asked
        is_made = site.is_always_asked and is_made_by_template(site.layout, site.sample, example)
        if is_made and rendered(site.layout.template or "", example):
            return site.layout.asked_about(example)
        return site.messages.get(row)

    def _store(self, row: int, asked: Asked, reply: Shown) -> Stored | None:
        layout, example = self.site.layout, self.log.examples[row]
        answer = layout.form.reference(example) if layout.form else value_of(reply)
        if not (stored := layout.stored(asked, reply, answer, example, self._redact, self.log.origins[row])):
            self.withheld.add(row)
        return stored


def _asked_in(example: Stored) -> frozenset[str]:
    """Ids are no guide: each month's file may count its rows from 1."""
    return public_terms(" ".join(each.question for each in example.shown.exchanges))


def _length(shown: Shown) -> int:
    return len(str(value_of(shown)))
