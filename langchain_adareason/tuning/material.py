"""Building the tuned program for a set of recipes, from the examples and the episodes so far."""

from collections.abc import Sequence

from langchain_adareason.policy.features.embedding import LocalEmbeddings, embedder_name
from langchain_adareason.policy.features.pool import Pool, Stored, Vectors
from langchain_adareason.policy.serving.tuned import Recipe, Tuned, TunedSite
from langchain_adareason.prompting.edit import Shown
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.turns import reference_of, rendered, value_of
from langchain_adareason.runs.program import Exchange
from langchain_adareason.tuning.bench import Bench, Episode
from langchain_adareason.tuning.setup import Setup
from langchain_adareason.tuning.stock import Stock
from langchain_adareason.tuning.survey import Survey, exchange_at

Recipes = tuple[Recipe, ...]
"""One for each site."""


class Material:
    """What each site has to show. It grows when `refresh` takes in the latest episodes."""

    def __init__(self, setup: Setup, bench: Bench, survey: Survey) -> None:
        self.sites = survey.sites
        self._setup = setup
        self._bench = bench
        self._stocks: dict[tuple[int, bool], Stock] = {}

    def refresh(self) -> None:
        for index, worked in list(self._stocks):
            if self._rests_on_episodes(index, worked=worked):
                del self._stocks[index, worked]

    def tuned(self, recipes: Recipes, scope: Vectors | None = None) -> Tuned:
        sites = (
            TunedSite(
                site.layout, recipe, self._pool(index, recipe), scope=scope if recipe != Recipe() else None
            )
            for index, (site, recipe) in enumerate(zip(self.sites, recipes, strict=True))
        )
        embeddings = self._setup.embeddings
        return Tuned(tuple(sites), embedder_name(embeddings), isinstance(embeddings, LocalEmbeddings))

    def exchange(self, index: int, episode: Episode) -> Exchange | None:
        return exchange_at(index, [site.layout.site for site in self.sites], episode)

    def stock(self, index: int, *, worked: bool = False) -> Stock:
        if (index, worked) not in self._stocks:
            rows = range(len(self._bench.examples))
            found = [each for row in rows if (each := self._store(index, row, worked=worked))]
            self._stocks[index, worked] = Stock(found, self._bench.embed)
        return self._stocks[index, worked]

    def has_labels(self, index: int) -> bool:
        """Whether each of its answers is one of a few."""
        has_form = self.sites[index].layout.form is not None
        return has_form and all(each.label for each in self.stock(index).examples)

    def _pool(self, index: int, recipe: Recipe) -> Pool:
        return self.stock(index, worked=recipe.worked).pool(recipe) if recipe.count else Pool()

    def _rests_on_episodes(self, index: int, *, worked: bool) -> bool:
        site = self.sites[index]
        has_messages = site.messages or (site.layout.template and site.is_always_asked)
        return worked or not has_messages or site.layout.form is None or site.layout.form.needs_own_reply

    def _store(self, index: int, row: int, *, worked: bool) -> Stored | None:
        site, example = self.sites[index], self._bench.examples[row]
        layout, form = site.layout, site.layout.form
        episodes = self._bench.episodes.get(row, ()) if self._rests_on_episodes(index, worked=worked) else ()
        seen = [(each, x) for each in episodes if (x := self.exchange(index, each))]
        right = [x.turns for each, x in seen if each.is_good and not each.outcome.was_cut_off]
        message = layout.template and site.is_always_asked and rendered(layout.template, example)
        asked = seen[0][1].asked if seen else Asked(message) if message else site.messages.get(row)
        if asked is None:
            return None
        if worked and example.rationale and site.reads_reasoning:
            shown = Shown(question=asked.message, reply=example.worked_answer)
        elif (worked or form is None) and right:
            shown = max(right, key=_length) if worked else right[0]
        elif form and not worked and (seen or not form.needs_own_reply):
            shown = form.shown(asked.message, reference_of(example), seen[0][1].turns if seen else None)
        else:
            return None
        question, answer = layout.question(asked), reference_of(example) if form else value_of(shown)
        return layout.answers.stored(
            question, layout.shown(shown, question), answer, self._bench.origins[row]
        )


def with_recipe(recipes: Sequence[Recipe], index: int, **changes: object) -> Recipes:
    """`recipes`, with these changes to one site's."""
    return tuple(
        each.model_copy(update=changes) if place == index else each for place, each in enumerate(recipes)
    )


def _length(shown: Shown) -> int:
    return len(str(value_of(shown)))
