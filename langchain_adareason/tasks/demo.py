"""Examples for the demo, generated from templates and everyday facts, within a small model's reach."""

import random
from collections.abc import Iterator
from itertools import combinations

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example

_NAMES = ["Ana", "Ben", "Chen", "Dara", "Emil", "Farah", "Gus", "Hana", "Ivan", "Jo", "Kofi", "Lena"]
_THINGS = ["apples", "books", "coins", "eggs", "marbles", "pencils", "shells", "stamps", "stickers"]

# A question's template, and its facts as "subject: answer". Other facts' answers are the wrong choices.
_FACTS = {
    "What is the capital of {}?": (
        "France: Paris, Japan: Tokyo, Italy: Rome, Spain: Madrid, Egypt: Cairo, Germany: Berlin, "
        "Greece: Athens, Russia: Moscow, China: Beijing, Kenya: Nairobi, Peru: Lima, Ireland: Dublin, "
        "Portugal: Lisbon, Canada: Ottawa, Norway: Oslo, Cuba: Havana, Thailand: Bangkok, Austria: Vienna"
    ),
    "What is the opposite of {}?": (
        "hot: cold, tall: short, fast: slow, wet: dry, heavy: light, full: empty, loud: quiet, rich: poor, "
        "clean: dirty, strong: weak, happy: sad, open: closed, wide: narrow, deep: shallow, cheap: expensive"
    ),
    "Who {}?": (
        "flies an aeroplane: a pilot, bakes bread: a baker, treats sick animals: a vet, "
        "repairs cars: a mechanic, fixes leaking pipes: a plumber, cuts hair: a barber, "
        "looks after teeth: a dentist, grows crops: a farmer, designs buildings: an architect, "
        "serves food in a restaurant: a waiter, sews suits: a tailor, writes novels: an author, "
        "sells flowers: a florist, travels into space: an astronaut, makes wooden furniture: a carpenter"
    ),
    "What do you use to {}?": (
        "cut paper: scissors, drive in a nail: a hammer, sweep the floor: a broom, eat soup: a spoon, "
        "unlock a door: a key, stay dry in the rain: an umbrella, tell the time: a clock, "
        "take a photo: a camera, dig a hole: a shovel, boil water: a kettle, measure a line: a ruler, "
        "write a letter: a pen, look at distant stars: a telescope, find north: a compass"
    ),
    "Where do you go to {}?": (
        "borrow books: a library, catch a plane: an airport, watch a film: a cinema, buy pills: a pharmacy, "
        "see lions: a zoo, deposit money: a bank, lift weights: a gym, send a parcel: a post office, "
        "build a sandcastle: a beach, have an operation: a hospital, see old paintings: a museum"
    ),
    "Which animal {}?": (
        "barks: a dog, purrs: a cat, has a trunk: an elephant, makes honey: a bee, spins webs: a spider, "
        "has a very long neck: a giraffe, has black and white stripes: a zebra, gives us wool: a sheep, "
        "carries its young in a pouch: a kangaroo, has a hump: a camel, quacks: a duck, builds dams: a beaver"
    ),
    "Which language do most people speak in {}?": (
        "Brazil: Portuguese, Mexico: Spanish, Austria: German, Egypt: Arabic, Australia: English, "
        "Iran: Persian, Monaco: French, the Netherlands: Dutch, China: Mandarin, Cyprus: Greek"
    ),
    "What is a young {} called?": (
        "dog: a puppy, cat: a kitten, cow: a calf, sheep: a lamb, horse: a foal, bear: a cub, "
        "frog: a tadpole, deer: a fawn, kangaroo: a joey, hen: a chick"
    ),
}

# No member belongs to a second category.
_CATEGORIES = {
    "a fruit": "an apple, a banana, a pear, a mango, a peach, a cherry, a lemon, a grape, a plum, an apricot",
    "a bird": "a sparrow, an eagle, a parrot, an owl, a pigeon, a swan, a crow, a penguin, a duck, a hawk",
    "a fish": "a salmon, a trout, a cod, a tuna, a herring, a sardine, a carp, a mackerel, a pike, a shark",
    "an insect": "an ant, a bee, a wasp, a beetle, a moth, a mosquito, a butterfly, a grasshopper, a termite",
    "a mammal": "a horse, a cow, a tiger, a rabbit, a whale, a goat, a wolf, a monkey, a mouse, a dolphin",
    "a vehicle": "a car, a bus, a truck, a bicycle, a van, a tram, a tractor, a jeep, a taxi, a scooter",
    "a musical instrument": "a piano, a violin, a flute, a guitar, a trumpet, a harp, a cello, a clarinet",
    "a piece of furniture": "a chair, a table, a sofa, a bed, a desk, a wardrobe, a stool, a bookcase",
    "a piece of clothing": "a shirt, a coat, a skirt, a sock, a scarf, a jacket, a dress, a sweater, a hat",
    "a metal": "iron, copper, gold, silver, zinc, tin, aluminium, nickel, platinum, titanium",
    "a country": "France, Japan, Brazil, Canada, Kenya, India, Norway, Peru, Spain, Egypt, Vietnam, Poland",
}

# Each in rising order, with gaps too wide for doubt.
_SCALES = {
    "heavier": "an ant, a mouse, a cat, a sheep, a horse, an elephant, a blue whale",
    "longer": "a second, a minute, an hour, a day, a week, a month, a year, a century",
    "bigger": "a pea, an egg, a football, a car, a castle, a mountain, the Moon, the Sun",
    "faster": "a snail, a tortoise, a horse, a racing car, a jet plane, light",
}


def demo_examples(count: int) -> list[Example]:
    """Return the first `count` of about 300 examples. The kinds take turns, so every slice mixes them evenly."""
    rng = random.Random(0)
    kinds = [_arithmetic(rng), _multiple_choice(rng), _yes_no(rng)]
    examples = [example for group in zip(*kinds, strict=False) for example in group]
    if not 0 <= count <= len(examples):
        raise UsageError(f"The demo has between 0 and {len(examples)} examples, not {count}.")
    return examples[:count]


def _arithmetic(rng: random.Random) -> Iterator[Example]:
    asked = set()
    while True:
        name, things = rng.choice(_NAMES), rng.choice(_THINGS)
        a, b, c = rng.randint(10, 30), rng.randint(3, 9), rng.randint(2, 5)
        story, answer = rng.choice(
            [
                (f"has {a} {things}, buys {b} more and then gives away {c}", a + b - c),
                (f"has {a} {things}, loses {b} and then finds {c}", a - b + c),
                (f"has {a} {things}, is given {b} on Monday and {c} on Tuesday", a + b + c),
                (f"has {a + 5} {things}, sells {b} and then gives away {c}", a + 5 - b - c),
                (f"buys {c} boxes with {b} {things} in each, and is given {a} more {things}", c * b + a),
                (f"buys {b} bags with {c} {things} in each, and then loses 3 {things}", b * c - 3),
            ]
        )
        # The same sum about someone else would not be a new question.
        if (key := story.replace(things, "")) not in asked:
            asked.add(key)
            question = f"{name} {story}. How many {things} does {name} have now?"
            yield Example(question=question, answer=str(answer), task="arithmetic")


def _multiple_choice(rng: random.Random) -> Iterator[Example]:
    questions = []
    for template, facts in _FACTS.items():
        answers = dict(fact.split(": ") for fact in facts.split(", "))
        for subject, right in answers.items():
            wrong = rng.sample([other for other in answers.values() if other != right], 2)
            questions.append((template.format(subject), right, wrong))
    rng.shuffle(questions)
    for (question, right, choices), place in zip(questions, _balanced(rng, 3), strict=False):
        choices.insert(place, right)
        yield Example(question=question, choices=choices, answer="ABC"[place], task="multiple_choice")


def _yes_no(rng: random.Random) -> Iterator[Example]:
    # Each pair is a false question and a true one, and only one of the two is asked.
    pairs = []
    for category, members in _CATEGORIES.items():
        others = [other for other in _CATEGORIES if other != category]
        pairs += [(f"Is {it} {rng.choice(others)}?", f"Is {it} {category}?") for it in members.split(", ")]
    for more, scale in _SCALES.items():
        for low, high in combinations(scale.split(", "), 2):
            pairs.append((f"Is {low} {more} than {high}?", f"Is {high} {more} than {low}?"))
    rng.shuffle(pairs)
    for pair, true in zip(pairs, _balanced(rng, 2), strict=False):
        yield Example(question=pair[true], answer="yes" if true else "no", task="yes_no")


def _balanced(rng: random.Random, options: int) -> Iterator[int]:
    """Every option once in a random order, again and again."""
    while True:
        yield from rng.sample(range(options), options)
