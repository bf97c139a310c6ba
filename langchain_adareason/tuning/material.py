"""Building the tuned program for a set of recipes, from the examples and the episodes so far."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from langchain_adareason.policy.features.embedding import LocalEmbeddings, embedder_name
from langchain_adareason.policy.features.hints import FittedHinter, fit_hinter
from langchain_adareason.policy.features.pool import Pool, Stored, Vectors, is_near_copy
from langchain_adareason.policy.serving.tuned import Recipe, Tuned, TunedSite
from langchain_adareason.prompting.edit import Shown
from langchain_adareason.prompting.sites import Asked, words
from langchain_adareason.prompting.turns import reference_of, rendered, value_of
from langchain_adareason.runs.preview import text_tokens
from langchain_adareason.runs.program import Exchange
from langchain_adareason.tuning.bench import Bench, Episode
from langchain_adareason.tuning.setup import Setup
from langchain_adareason.tuning.survey import Survey, exchange_at

Recipes = tuple[Recipe, ...]
"""One for each site."""

_SPARES = 2
"""Fixed examples that stand in where one is the question itself."""
_TOKENS_A_TURN = 5
_MOST_COMPARED = 300


class Material:
    """What each site has to show. It grows when `refresh` takes in the latest episodes."""

    def __init__(self, setup: Setup, bench: Bench, survey: Survey) -> None:
        self.sites = survey.sites
        self._setup = setup
        self._bench = bench
        self._stored: dict[tuple[int, bool], list[Stored]] = {}
        self._nearest: dict[tuple[int, bool], Pool] = {}
        self._tokens: dict[tuple[int, bool], float] = {}
        self._agreement: dict[tuple[int, bool], float] = {}
        self._hinters: dict[tuple[int, bool], FittedHinter | None] = {}

    def refresh(self) -> None:
        for index, worked in list(self._stored):
            if self._rests_on_episodes(index, worked=worked):
                for known in (self._stored, self._nearest, self._tokens, self._agreement, self._hinters):
                    known.pop((index, worked), None)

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

    def stored(self, index: int, *, worked: bool = False) -> list[Stored]:
        """Each kind of answer takes its turn, so that any few from the start are varied."""
        if (index, worked) not in self._stored:
            rows = range(len(self._bench.examples))
            found = [each for row in rows if (each := self._store(index, row, worked=worked))]
            totals, so_far, places = Counter(each.kind for each in found), Counter[str](), []
            for each in found:
                places.append((so_far[each.kind], -totals[each.kind]))
                so_far[each.kind] += 1
            self._stored[index, worked] = [
                found[row] for row in sorted(range(len(found)), key=places.__getitem__)
            ]
        return self._stored[index, worked]

    def tokens_an_example(self, index: int, *, worked: bool) -> float:
        if (index, worked) not in self._tokens:
            self._tokens[index, worked] = self._count_tokens(index, worked=worked)
        return self._tokens[index, worked]

    def agreement(self, index: int) -> float:
        """How much more an example's answer is like its nearest neighbour's than like any other's, up to 1."""
        if (index, False) not in self._agreement:
            self._agreement[index, False] = self._compare_neighbours(index)
        return self._agreement[index, False]

    def has_labels(self, index: int) -> bool:
        """Whether each of its answers is one of a few."""
        return self.sites[index].layout.form is not None and all(each.label for each in self.stored(index))

    def hinter(self, index: int) -> FittedHinter | None:
        if (index, False) not in self._hinters and self.has_labels(index):
            pool = self._pool(index, Recipe(count=1, nearest=True))
            self._hinters[index, False] = fit_hinter(pool, _MOST_COMPARED)
        return self._hinters.get((index, False))

    def _count_tokens(self, index: int, *, worked: bool) -> float:
        turns = [each.shown.messages(0) for each in self.stored(index, worked=worked)[:_MOST_COMPARED]]
        sizes = [
            sum(text_tokens(f"{m.text}{getattr(m, 'tool_calls', '') or ''}") + _TOKENS_A_TURN for m in t)
            for t in turns
        ]
        return fmean(sizes or [0])

    def _compare_neighbours(self, index: int) -> float:
        stored = self.stored(index)[:_MOST_COMPARED]
        if len(stored) < 2:  # noqa: PLR2004
            return 0.0
        asked = [words(each.question) for each in stored]
        said = [
            words(f"{each.kind} {value_of(each.shown)} {[c.name for c in each.shown.calls]}")
            for each in stored
        ]
        is_other = np.array([[not is_near_copy(one, other) for other in asked] for one in asked])
        alike = np.array([[len(one & other) / (len(one | other) or 1) for other in said] for one in said])
        directions = self._bench.embed([each.question for each in stored])
        nearest = np.where(is_other, directions @ directions.T, -np.inf).argmax(axis=1)
        chance = alike[is_other].mean() if is_other.any() else 1.0
        return (
            float((alike[range(len(stored)), nearest].mean() - chance) / (1 - chance)) if chance < 1 else 0.0
        )

    def _pool(self, index: int, recipe: Recipe) -> Pool:
        if not recipe.count:
            return Pool()
        stored = self.stored(index, worked=recipe.worked)
        if not recipe.nearest:
            return Pool(tuple(stored[: recipe.count + _SPARES]))
        if (index, recipe.worked) not in self._nearest:
            self._nearest[index, recipe.worked] = Pool.of(stored, self._bench.embed)
        return self._nearest[index, recipe.worked]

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
