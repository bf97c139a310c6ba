"""`tune`, `train_policy`, `optimize_prompt` and `evaluate` behind one call, with a bill of what each one paid for."""

import json
import re
import threading
import warnings
from collections import Counter
from dataclasses import dataclass

import httpx
import openai
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, FewShotChatMessagePromptTemplate
from langchain_core.runnables import RunnablePassthrough

from langchain_adareason import AdaReasoner, Budget, Policy, evaluate, optimize_prompt, train_policy, tune
from tests.support.advice_world import advice_reply, role_of
from tests.support.world import (
    FunctionModel,
    WordEmbeddings,
    answer_with,
    method_in,
    strategy_space,
    topic_examples,
)

CAPS = {"tune": 48, "train": 48, "optimize": 160, "evaluate": 20, "evaluate-raw": 20}
ROWS = {"tune": 16, "train": 16, "optimize": 24, "evaluate": 10, "evaluate-raw": 10}
WRONG = "Miscount."
"""Anywhere in a request, this makes the answer wrong."""


def chain(*, hint="Count.", shown="Fine.", stop="END", parser=str.strip, second=None):
    """A program, built anew each time. With `second`, another prompt checks the first one's draft."""

    def program(llm):
        exchange = ChatPromptTemplate([("human", "{asked}"), ("ai", "{said}")])
        shots = FewShotChatMessagePromptTemplate(
            examples=[{"asked": "Ready?", "said": shown}], example_prompt=exchange
        )
        prompt = ChatPromptTemplate([("system", "{hint} {tone}"), shots, ("human", "Q: {question}")])
        answer = prompt.partial(hint=hint) | llm.bind(stop=[stop]) | StrOutputParser()
        if second:
            check = ChatPromptTemplate([("system", second), ("human", "Draft: {draft}\nQ: {question}")])
            answer = RunnablePassthrough.assign(draft=answer) | check | llm | StrOutputParser()
        return answer | (lambda text: parser(text))  # noqa: PLW0108

    return program


def inputs(tone="Be calm."):
    return lambda example: {"question": example.text, "tone": tone}


class _Model(FunctionModel):
    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return super()._generate(messages, stop_at=stop, **kwargs)


@dataclass
class Finished:
    result: dict
    """What must be the same however the run came to its end."""
    spend: object
    paid: Counter
    warned: set
    """The warnings that came before anything was paid for."""


class Desk:
    """Its model's replies depend only on the request. After `credit` more of them, it answers 401."""

    def __init__(self):
        self.credit = float("inf")
        self.paid = Counter()
        self.suffixes = {}
        """Text to end the replies of a role with."""
        self._lock = threading.Lock()
        self._caught, self._warned = [], None

    def model(self, name="simulated"):
        return _Model(reply=lambda messages, kwargs: self._reply(name, messages, kwargs), model_name=name)

    def _reply(self, name, messages, kwargs):
        request = json.dumps([name, [m.text for m in messages], kwargs], sort_keys=True)
        with self._lock:
            if self.credit <= 0:
                response = httpx.Response(401, request=httpx.Request("POST", "http://127.0.0.1/v1"))
                raise openai.AuthenticationError("Incorrect API key.", response=response, body=None)
            self.credit -= 1
            self.paid[request] += 1
            self._note_warnings()
        role, prompt = role_of(messages), messages[-1].text.encode(errors="replace").decode()
        if role == "generator" and WRONG in request:
            reply = "Answer: 9999"
        elif role == "generator" and method_in(prompt) is not None:
            reply = answer_with({1: 1.0, 2: 0.6}.get(method_in(prompt), 0.2), prompt)
        else:
            reply = advice_reply(without=0.5)(messages, kwargs)
        reply = reply if isinstance(reply, AIMessage) else AIMessage(reply)
        return reply.model_copy(update={"content": reply.text + self.suffixes.get(role, "")})

    def _note_warnings(self):
        if self._warned is None:
            self._warned = {
                str(each.message) for each in self._caught if issubclass(each.category, UserWarning)
            }

    def run(self, kind, run_dir=None, *, rows=None, model_name="simulated", calls=None, **options):
        options = {
            "program": chain(),
            "inputs": inputs(),
            "budget": Budget(calls=calls or CAPS[kind]),
            "max_concurrency": 2,
            "run_dir": run_dir,
            **options,
        }
        self.paid, self._warned = Counter(), None
        with warnings.catch_warnings(record=True, action="always") as self._caught:
            result, spend = run(kind, self.model(model_name), rows or topic_examples(ROWS[kind]), **options)
        self._note_warnings()
        return Finished(result, spend, self.paid, self._warned)


def run(kind, model, rows, *, program, **options):
    """What the run found, and its spend."""
    if kind.startswith("evaluate"):
        wrapped = AdaReasoner(model=model, policy=Policy.fixed("Use method-2."))
        return evaluated(evaluate({"only": program(model if "raw" in kind else wrapped)}, rows, **options))
    if kind == "tune":
        finished = tune(model, rows, program=program, **{"embeddings": WordEmbeddings(), **options})
        learned = [finished.learned.fingerprint, finished.report.changes]
    elif kind == "train":
        options = {"space": strategy_space(3), "embeddings": WordEmbeddings(), **options}
        finished = train_policy(model, rows, program=program, **options)
        learned = [finished.learned.choose(example.text).action.name for example in topic_examples(4, 500)]
    else:
        # Its rounds end it, since which calls get in under a cap that cuts a step short depends on timing.
        options = {"batch_size": 4, "rounds": 1, "candidates": 2, **options}
        finished = optimize_prompt(model, rows, program=program, **options)
        learned = [finished.learned.instruction, [(p.text, p.status) for p in finished.learned.history]]
    report = finished.report
    pairs = sorted((pair.question, _seen(pair.before), _seen(pair.after)) for pair in report.pairs)
    found = {"verdict": report.verdict, "pairs": pairs, "learned": learned, "calls": report.spend.calls}
    return found, report.spend


def evaluated(results):
    rows = sorted((row.example.text, *map(_seen, row.outcomes.values())) for row in results.rows)
    return {"rows": rows, "calls": results.spend.calls}, results.spend


def _seen(outcome):
    return outcome.status, outcome.score, outcome.output


def is_right(output, example, offset=0):
    """The model's usual slip is one too many, so an `offset` of 1 turns its scores around."""
    return re.findall(r"Answer: (\d+)", output) == [str(int(example.answer) + offset)]
