"""Generated questions. Of each five, three need only be read, and two need several steps."""

import random
from collections.abc import Callable, Iterator
from itertools import count

from langchain_adareason import Example

SYSTEM = "Reply with the answer alone: one word or one number."

_CITIES = ["Leeds", "Porto", "Lyon", "Turin", "Ghent", "Graz", "Malmo", "Bilbao", "Cork", "Basel", "Brno"]
_GOODS = ["kettle", "lamp", "backpack", "keyboard", "tent", "blender", "jacket", "printer", "clock", "sofa"]
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_OPINIONS = {
    "positive": ["works perfectly", "is better than I hoped", "was worth every penny", "is a joy to use"],
    "negative": ["broke on the first day", "is a waste of money", "smells awful", "never worked"],
}
_Made = tuple[str, object]


def _review(rng: random.Random) -> _Made:
    mood = rng.choice(list(_OPINIONS))
    review = f"The {rng.choice(_GOODS)} that I bought in {rng.choice(_CITIES)} {rng.choice(_OPINIONS[mood])}."
    return f'Is this review positive or negative? "{review}"', mood


def _parcel(rng: random.Random) -> _Made:
    (start, end), day, order = rng.sample(_CITIES, 2), rng.choice(_DAYS), rng.randrange(1000, 10000)
    question, answer = rng.choice(
        [
            ("To which city is it going?", end),
            ("On which day did it leave?", day),
            ("What is its number?", order),
        ]
    )
    return f"Order {order}, a {rng.choice(_GOODS)}, left {start} for {end} on {day}. {question}", answer


def _dearer(rng: random.Random) -> _Made:
    (one, other), (first, second) = rng.sample(_GOODS, 2), rng.sample(range(11, 99), 2)
    question = f"The {one} costs {first} euros and the {other} costs {second} euros. Which costs more?"
    return question, one if first > second else other


def _change(rng: random.Random) -> _Made:
    (one, other), (many, few) = rng.sample(_GOODS, 2), rng.sample(range(3, 9), 2)
    first, second = rng.sample(range(12, 50), 2)
    question = (
        f"A customer buys {many} {one}s at {first} euros each and {few} {other}s at {second} euros each, "
        "and pays 800 euros. How many euros of change are due?"
    )
    return question, 800 - many * first - few * second


def _stock(rng: random.Random) -> _Made:
    start, boxes, size = rng.randrange(200, 500), rng.randrange(3, 9), rng.randrange(12, 30)
    sold, broken = rng.randrange(60, 190), rng.randrange(3, 20)
    question = (
        f"The store in {rng.choice(_CITIES)} has {start} {rng.choice(_GOODS)}s. It sells {sold}, receives "
        f"{boxes} boxes of {size}, and throws away {broken}. How many does it have now?"
    )
    return question, start - sold + boxes * size - broken


_KINDS: list[Callable[[random.Random], _Made]] = [_review, _change, _parcel, _stock, _dearer]


def questions() -> Iterator[Example]:
    """Always the same, without end. An example's `task` is its kind, which no policy sees."""
    rng = random.Random(0)
    for number in count():
        kind = _KINDS[number % len(_KINDS)]
        question, answer = kind(rng)
        yield Example(question=question, answer=str(answer), task=kind.__name__.strip("_"), id=str(number))
