"""What a user could write in ten lines, with no call spent on learning."""

import random
from collections.abc import Callable, Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore

from benchmarks.race.heat import Answerer, Heat
from benchmarks.race.tasks import Inputs, Row

_STEP_BY_STEP = 'First think step by step, briefly. Then write "Answer:" and your reply.'
_REASONING_TOKENS = 256


def untouched(heat: Heat) -> Answerer:
    return _showing(heat, heat.task.human, lambda _: [])


def step_by_step(heat: Heat) -> Answerer:
    """What follows the last "Answer:" is graded, or the whole reply if it has none."""
    task = heat.task
    limit = task.max_tokens if task.reasons else task.max_tokens + _REASONING_TOKENS

    def prompt(inputs: Inputs) -> list[BaseMessage]:
        return [SystemMessage(task.system), HumanMessage(f"{task.human.format(**inputs)}\n\n{_STEP_BY_STEP}")]

    def chain(llm: BaseChatModel) -> Runnable[Inputs, str]:
        return RunnableLambda(prompt) | llm.bind(max_tokens=limit) | StrOutputParser() | _last_answer

    return heat.answering_with(chain)


def _last_answer(reply: str) -> str:
    return reply.rpartition("Answer:")[2].strip("* \n")


def fixed(heat: Heat, count: int) -> Answerer:
    rows = _drawn(heat, count)
    return _showing(heat, heat.task.human, lambda _: rows)


def _drawn(heat: Heat, count: int) -> list[Row]:
    return random.Random(0).sample(heat.task.train, min(count, len(heat.task.train)))


def nearest(heat: Heat, count: int, after: int = 0) -> Answerer:
    """They follow `after` fixed ones, the nearest last. Each keeps only the paragraph that has its question."""
    train, block = heat.task.train, _drawn(heat, after)
    store = InMemoryVectorStore(heat.lane.server)
    store.add_texts([row.question for row in train], ids=list(map(str, range(len(train)))))
    template = next(part for part in heat.task.human.split("\n\n") if "{question}" in part)

    def neighbours(question: str) -> list[Row]:
        return [train[int(found.id)] for found in reversed(store.similarity_search(question, count))]

    return _showing(heat, template, lambda question: block + neighbours(question))


def _showing(heat: Heat, template: str, examples_for: Callable[[str], Sequence[Row]]) -> Answerer:
    def prompt(inputs: Inputs) -> list[BaseMessage]:
        messages: list[BaseMessage] = [SystemMessage(heat.task.system)]
        for row in examples_for(inputs["question"]):
            messages += [HumanMessage(template.format(**row.inputs)), AIMessage(row.reply)]
        return [*messages, HumanMessage(heat.task.human.format(**inputs))]

    def chain(llm: BaseChatModel) -> Runnable[Inputs, str]:
        return RunnableLambda(prompt) | llm | StrOutputParser()

    return heat.answering_with(chain)
