"""Building the tuned program for a set of recipes, from the examples and the episodes so far."""

from collections.abc import Sequence

from langchain_adareason.evidence.example_set import ExampleSet
from langchain_adareason.evidence.proofs import exchange_at
from langchain_adareason.evidence.replies import Replies
from langchain_adareason.evidence.survey import Survey, is_made_by_template
from langchain_adareason.evidence.trials import Episode, TrialLog
from langchain_adareason.policy.features.embedding import LocalEmbeddings, embedder_name
from langchain_adareason.policy.features.pool import Pool, Stored, Vectors
from langchain_adareason.policy.tuned import Recipe, Redaction, Tuned, TunedSite
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.turns import rendered, value_of
from langchain_adareason.runs.program import Exchange
from langchain_adareason.tuning.setup import TuningSetup

Recipes = tuple[Recipe, ...]
"""One for each site."""


class ExampleBank:
    """What each site has to show. It grows when `refresh` takes in the latest episodes."""

    def __init__(self, setup: TuningSetup, log: TrialLog, survey: Survey) -> None:
        self.sites = survey.sites
        self._setup = setup
        self._log = log
        self._replies = [Replies(log, self.sites, index) for index in range(len(self.sites))]
        self._sets: dict[tuple[int, bool], ExampleSet] = {}
        self._stored: dict[tuple[int, int], Stored] = {}
        self.withheld: set[int] = set()
        """The rows that have a right reply, and yet cannot be shown without a leak."""

    def write(self, most_trials: int) -> None:
        """Pay for the replies that the references do not give whole."""
        for index, replies in enumerate(self._replies):
            replies.prove(self._known_rows(index))
            replies.write(most_trials)

    def refresh(self) -> None:
        for (index, worked), example_set in self._sets.items():
            if worked or len(example_set.examples) < len(self._log.examples):
                found = self._found(index, worked=worked)
                if worked or len(found) > len(example_set.examples):
                    self._sets[index, worked] = ExampleSet(found, self._log.embed)

    def tuned(self, recipes: Recipes, scope: Vectors | None = None) -> Tuned:
        sites = (
            TunedSite(
                site.layout, recipe, self._pool(index, recipe), scope=scope if recipe != Recipe() else None
            )
            for index, (site, recipe) in enumerate(zip(self.sites, recipes, strict=True))
        )
        embeddings = self._setup.embeddings
        redact = self._setup.redact
        redaction: Redaction = "function" if callable(redact) else "default" if redact else "none"
        return Tuned(
            tuple(sites), embedder_name(embeddings), isinstance(embeddings, LocalEmbeddings), redaction
        )

    def exchange(self, index: int, episode: Episode) -> Exchange | None:
        return exchange_at(index, [site.layout.site for site in self.sites], episode)

    def example_set(self, index: int, *, worked: bool = False) -> ExampleSet:
        if (index, worked) not in self._sets:
            self._sets[index, worked] = ExampleSet(self._found(index, worked=worked), self._log.embed)
        return self._sets[index, worked]

    def has_labels(self, index: int) -> bool:
        """Whether each of its answers is one of a few."""
        form = self.sites[index].layout.form
        return (
            form is not None
            and not form.tools
            and all(each.label for each in self.example_set(index).examples)
        )

    def _pool(self, index: int, recipe: Recipe) -> Pool:
        return self.example_set(index, worked=recipe.worked).pool(recipe) if recipe.count else Pool()

    def _found(self, index: int, *, worked: bool) -> list[Stored]:
        rows = self._known_rows(index)
        if worked:
            return [each for row in rows if (each := self._worked(index, row))]
        new, replies = [row for row in rows if (index, row) not in self._stored], self._replies[index]
        replies.prove(new)
        for row in new:
            asked, reply = self._asked(index, row), replies.made(row)
            if not (asked and reply) and (own := replies.whole(row)):
                asked, reply = own.asked, own.turns
            if asked and reply and (stored := self._store(index, row, asked, reply)):
                self._stored[index, row] = stored
        return [self._stored[index, row] for row in rows if (index, row) in self._stored]

    def _worked(self, index: int, row: int) -> Stored | None:
        """With its reasoning: the example's rationale, or the longest of the model's right replies."""
        example, asked = self._log.examples[row], self._asked(index, row)
        seen = self._replies[index].seen(row)
        right = [x.turns for each, x in seen if each.is_good and not each.outcome.was_cut_off]
        if example.rationale and self.sites[index].reads_reasoning:
            right = [Shown(question="", reply=example.worked_answer)]
        return self._store(index, row, asked, max(right, key=_length)) if asked and right else None

    def _known_rows(self, index: int) -> list[int]:
        """Those whose request is known."""
        rows = range(len(self._log.examples))
        return [
            r
            for r in rows
            if (index, r) in self._stored or self._asked(index, r) or self._replies[index].whole(r)
        ]

    def _asked(self, index: int, row: int) -> Asked | None:
        site, example = self.sites[index], self._log.examples[row]
        if seen := self._replies[index].seen(row):
            return seen[0][1].asked
        is_made = site.is_always_asked and is_made_by_template(site.layout, site.sample, example)
        if is_made and rendered(site.layout.template or "", example):
            return site.layout.asked_about(example)
        return site.messages.get(row)

    def _store(self, index: int, row: int, asked: Asked, reply: Shown) -> Stored | None:
        layout = self.sites[index].layout
        answer = layout.form.reference(self._log.examples[row]) if layout.form else value_of(reply)
        if not (
            stored := layout.stored(
                asked, reply, answer, self._log.examples[row], self._setup.redact, self._log.origins[row]
            )
        ):
            self.withheld.add(row)
        return stored


def with_recipe(recipes: Sequence[Recipe], index: int, **changes: object) -> Recipes:
    """`recipes`, with these changes to one site's."""
    return tuple(
        each.model_copy(update=changes) if place == index else each for place, each in enumerate(recipes)
    )


def _length(shown: Shown) -> int:
    return len(str(value_of(shown)))
