"""A simulated model that routes messages, and learns from examples and rules as a small real one does."""

import random
import re

from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason import Budget, Example, tune
from tests.support.world import FunctionModel, WordEmbeddings

SYSTEM = "You route messages for a bicycle shop. Pick one queue."
QUEUES = {
    "repairs": ["chain", "brake", "puncture", "spoke", "gear"],
    "billing": ["invoice", "charge", "receipt", "refund", "payment"],
    "delivery": ["parcel", "courier", "tracking", "address", "depot"],
    "sizing": ["frame", "height", "saddle", "reach", "stem"],
    "hire": ["rental", "weekend", "deposit", "tour", "booking"],
}
_FILLERS = ["please", "today", "again", "quickly", "thanks", "hello", "soon", "sorry", "still", "kindly"]


def tickets(count, start=0, house_rules=None):
    """`house_rules` maps a word to the queue that overrides the usual one. One in three tickets has such a word."""
    examples = []
    for number in range(start, start + count):
        draw, queue = random.Random(number), list(QUEUES)[number % len(QUEUES)]
        words = [*draw.sample(QUEUES[queue], 3), *draw.sample(_FILLERS, 2)]
        if house_rules and number % 3 == 0:
            words.append(word := draw.choice(sorted(house_rules)))
            queue = house_rules[word]
        examples.append(Example(question=f"Ticket {number} {' '.join(words)}", answer=queue, id=f"t{number}"))
    return examples


def router(llm, system=SYSTEM):
    return (
        ChatPromptTemplate([("system", system), ("human", "Message: {question}")]) | llm | StrOutputParser()
    )


def usual_queue(text):
    return max(QUEUES, key=lambda queue: sum(word in text for word in QUEUES[queue]))


def question_in(messages):
    return re.findall(r"Ticket \d+[ a-z]*", messages[-1].text)[-1]


def shown_in(messages):
    """The questions of the examples in a request, as turns or as text."""
    return re.findall(r"Ticket \d+[ a-z]*", "\n".join(m.text for m in messages if m.type == "human"))[:-1]


def is_proposer(messages):
    return "Write one short rule" in messages[-1].text


def propose(messages):
    """A rule for the rarest word that most of the cases share, along with their right answer."""
    cases = re.findall(r"Input: .*?(Ticket [^\n]*).*?Right answer: (\w+)", messages[-1].text, re.DOTALL)
    common = {*_FILLERS, *(word for words in QUEUES.values() for word in words)}
    found = [(word, queue) for text, queue in cases for word in text.split()[2:] if word not in common]
    if not found:
        return "Rule: Read each message with great care."
    word, queue = max(found, key=found.count)
    return f"Rule: When a message says {word}, reply {queue}."


def desk(*, alone=0.4, helped=0.95, seed=0, say=str):
    """It finds the usual queue with the chance `alone`, or `helped` after an example of that queue."""

    def reply(messages, _):
        if is_proposer(messages):
            return propose(messages)
        question = question_in(messages)
        for word, queue in re.findall(r"says (\w+), reply (\w+)", messages[0].text):
            if word in question.split():
                return say(queue)
        queue = usual_queue(question)
        chance = helped if queue in map(usual_queue, shown_in(messages)) else alone
        is_right = random.Random(f"{seed}/{[m.text for m in messages]}").random() < chance
        return say(queue if is_right else next(other for other in QUEUES if other != queue))

    return FunctionModel(reply=reply)


def tuned(model, examples=None, **options):
    defaults = {"program": router, "budget": Budget(calls=400), "embeddings": WordEmbeddings()}
    return tune(model, tickets(100) if examples is None else examples, **defaults | options)


def accuracy(chain, examples):
    replies = chain.batch([{"question": example.text} for example in examples])
    return sum(reply == example.answer for reply, example in zip(replies, examples, strict=True)) / len(
        examples
    )
