"""Examples that give each other's answers away. A new question has no such twin, so none is scored with one."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from langchain_adareason.digest import digest
from langchain_adareason.tasks.context import column_key, is_context, variable_text
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.reply import sentences
from langchain_adareason.tasks.reading.words import terms, word_count

_ALIKE = 0.6
"""Of two questions' words, each weighed by its rarity."""
_MOST_SHARE, _MOST_OF_WORDING, _SMALL_GROUP = 0.25, 0.12, 5
"""What more of the examples have in common, new questions will have too. Wording may be that of one kind of task."""
_CONTEXT_WORDS, _PARAGRAPH_WORDS = 8, 20
_ROWS_AT_ONCE = 500


def grouped(examples: Sequence[Example]) -> list[Example]:
    """With a `group` for near copies that have one answer, and for rows that share a context. A given one stays."""
    free = [row for row, each in enumerate(examples) if each.group is None]
    if not (others := [examples[row] for row in free]):
        return list(examples)
    most, fewer = (max(_SMALL_GROUP, share * len(examples)) for share in (_MOST_SHARE, _MOST_OF_WORDING))
    contexts = [*_by_context(others, most, fewer)]
    # Where links chain into one large group, the narrower ones still hold.
    parts = [*contexts, *_components(len(others), contexts)]
    parts += _components(len(others), [*contexts, *_near_copies(others, fewer)])
    found = list(examples)
    for rows in (rows for rows in parts if 1 < len(rows) <= most):
        name = min(digest(others[row]) for row in rows)
        for row in rows:
            found[free[row]] = others[row].model_copy(update={"group": name})
    return found


def together(examples: Sequence[Example]) -> list[Example]:
    """In the same order, but for the rest of a group following its first."""
    groups = defaultdict[Hashable, list[Example]](list)
    for row, each in enumerate(examples):
        groups[row if each.group is None else each.group].append(each)
    return [each for group in groups.values() for each in group]


def group_start(examples: Sequence[Example], row: int) -> int:
    """Where to cut examples that stand `together`, at `row` or before it, so that no group is split."""
    if row >= len(examples) or examples[row].group is None:
        return row
    return next(place for place, each in enumerate(examples) if each.group == examples[row].group) or row


def _by_context(examples: Sequence[Example], most: float, most_unnamed: float) -> Iterator[list[int]]:
    rows = defaultdict[tuple[str, str], list[int]](list)
    # Each turn of one conversation may be an example.
    openings = {each.history[0].text for each in examples if each.history}
    for row, each in enumerate(examples):
        opening = each.conversation[0].text
        is_telling = opening in openings and word_count(opening) >= _CONTEXT_WORDS
        for key in {*_contexts(each), *[("", opening)] * is_telling}:
            rows[key].append(row)
    for (name, _), sharing in rows.items():
        if len(sharing) <= (most if _is_shared_by_name(name) else most_unnamed):
            yield sharing


def _contexts(example: Example) -> Iterator[tuple[str, str]]:
    for name, value in example.variables.items():
        key, text = column_key(name), variable_text(value)
        if value not in (None, "", []) and (_is_shared_by_name(key) or word_count(text) >= _CONTEXT_WORDS):
            yield key, text
    # A passage may stand inside the question, on a line of its own or not.
    passage, words = deque[tuple[str, float]](), 0.0
    for sentence in sentences(example.question):
        passage.append((sentence, count := word_count(sentence)))
        words += count
        while words >= _PARAGRAPH_WORDS:
            yield "", " ".join(text for text, _ in passage)
            words -= passage.popleft()[1]


def _is_shared_by_name(key: str) -> bool:
    return key in {"group", "groupid"} or is_context(key)


def _near_copies(examples: Sequence[Example], most: float) -> Iterator[list[int]]:
    texts = [terms(" ".join(turn.text for turn in each.conversation)) for each in examples]
    contexts = [terms(variable_text(list(each.variables.values()))) for each in examples]
    counts = Counter(word for each in texts for word in each)
    places = {word: place for place, word in enumerate(sorted(counts))}
    rarity = np.log([(len(examples) + 1) / counts[word] for word in places])
    by_answer = defaultdict[str, list[int]](list)
    for row, each in enumerate(examples):
        if not each.has_media:
            by_answer[each.answer_text.casefold()].append(row)
    for rows in (np.array(rows) for rows in by_answer.values() if len(rows) > 1):
        cells = [(place, places[word]) for place, row in enumerate(rows) for word in texts[row]]
        has = sparse.csr_array(
            (np.ones(len(cells)), np.reshape(cells, (-1, 2)).T.astype(int)), shape=(len(rows), len(places))
        )
        sizes, weighed = has @ rarity, (has * rarity).T.tocsr()
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            shared = (has[start : start + _ROWS_AT_ONCE] @ weighed).toarray()
            is_alike = shared > _ALIKE * (sizes[start : start + _ROWS_AT_ONCE, None] + sizes - shared)
            for row, alike in zip(rows[start:], is_alike, strict=False):
                # One question about different records, such as "Is this safe?", is no copy.
                if 1 < alike.sum() <= most:
                    yield [row, *(each for each in rows[alike] if _may_match(contexts[row], contexts[each]))]


def _may_match(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one ^ other) < _CONTEXT_WORDS or len(one & other) >= _ALIKE * len(one | other)


def _components(size: int, links: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    edges = np.reshape([(rows[0], row) for rows in links for row in rows], (-1, 2)).T.astype(int)
    graph = sparse.coo_array((np.ones(edges.shape[1]), edges), shape=(size, size))
    members = defaultdict[int, list[int]](list)
    for row, part in enumerate(connected_components(graph, directed=False)[1].tolist()):
        members[part].append(row)
    return iter(members.values())
