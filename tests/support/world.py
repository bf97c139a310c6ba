"""Simulated models and tasks, in which the truth is known."""

import random
import re
import zlib
from collections.abc import Callable

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from langchain_adareason import ActionSpace, Example

TOPICS = {
    "orchard": ["apples", "pears", "plums", "baskets", "trees", "harvest", "ladder", "blossom"],
    "railway": ["trains", "wagons", "tickets", "stations", "tracks", "signal", "platform", "engine"],
}


class FunctionModel(BaseChatModel):
    """Replies with `reply(messages, kwargs)`, and counts words as tokens."""

    reply: Callable
    model_name: str = "simulated"
    calls: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "function"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.calls.append((messages, kwargs))
        reply = self.reply(messages, kwargs)
        message = reply if isinstance(reply, AIMessage) else AIMessage(reply)
        sent, received = sum(len(m.text.split()) for m in messages), len(message.text.split())
        message.usage_metadata = {
            "input_tokens": sent,
            "output_tokens": received,
            "total_tokens": sent + received,
        }
        return ChatResult(generations=[ChatGeneration(message=message)])


class WordEmbeddings(Embeddings):
    """Hashed counts of the first 256 words: like a real embedder, it reads no further."""

    def __init__(self, size=128):
        self.size = size
        self.batches = []

    def embed_documents(self, texts):
        self.batches.append(list(texts))
        vectors = [[0.0] * self.size for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"[^\W\d]+", text.lower())[:256]:
                vector[zlib.crc32(word.encode()) % self.size] += 1
        return vectors

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def topic_examples(count, start=0):
    """Questions on two topics in turn. The answer to case N is N."""
    examples = []
    for number in range(start, start + count):
        topic = list(TOPICS)[number % 2]
        words = " ".join(random.Random(number).sample(TOPICS[topic], 4))
        examples.append(
            Example(
                question=f"Case {number}: count the {topic} {words}?", answer=str(number), id=f"q{number}"
            )
        )
    return examples


def strategy_space(count, **fields):
    strategies = {f"s{index}": f"Use method-{index}." for index in range(count)}
    return ActionSpace(template="{question}\n\n{strategy}", axes={"strategy": strategies}, **fields)


def method_in(prompt):
    found = re.search(r"method-(\d+)", prompt)
    return int(found[1]) if found else None


def answer_with(chance, prompt, salt="", words=5):
    """A reply that is right with this chance, drawn independently for each prompt and salt."""
    number = int(re.findall(r"Case (\d+)", prompt)[-1])
    right = random.Random(f"{salt}/{prompt}").random() < chance
    return "well " * words + f"\nAnswer: {number if right else number + 1}"


def world(accuracy, seed=0, length=lambda prompt: 5):
    """A model whose chance of being right is `accuracy(prompt)`. Its reply depends only on the request."""

    def reply(messages, kwargs):
        prompt = messages[-1].text
        return answer_with(accuracy(prompt), prompt, f"{seed}/{kwargs.get('temperature')}", length(prompt))

    return FunctionModel(reply=reply)


def opposite_needs(prompt):
    """Each topic has its own best method, which is the other's worst."""
    best, worst = (1, 2) if "count the orchard" in prompt else (2, 1)
    return {best: 0.9, worst: 0.1}.get(method_in(prompt), 0.4)


def with_context(examples, words=2000):
    """Each example with a long context of its own, which mixes both topics."""
    vocabulary = [word for topic in TOPICS.values() for word in topic]
    contexts = (
        " ".join(random.Random(example.id).choices(vocabulary, k=words)) + "." for example in examples
    )
    return [
        e.model_copy(update={"variables": {"context": c}}) for e, c in zip(examples, contexts, strict=True)
    ]
