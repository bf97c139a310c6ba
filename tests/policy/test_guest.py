"""A good guest in the user's process."""

import asyncio
import copy
import os
import pickle
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_core.language_models import ParrotFakeChatModel
from langchain_core.messages import AnyMessage
from langgraph.graph import START, StateGraph, add_messages

from langchain_adareason import (
    AdaReasoner,
    AdaReasonerMiddleware,
    AdvCoT,
    Budget,
    Policy,
    evaluate,
    optimize_prompt,
    train_policy,
    tune,
)
from langchain_adareason.policy.features import embedding
from tests.support.helpdesk import SYSTEM, desk, tickets, tuned
from tests.support.world import (
    FunctionModel,
    WordEmbeddings,
    opposite_needs,
    strategy_space,
    topic_examples,
    world,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def trained(embeddings):
    options = {"space": strategy_space(3), "budget": Budget(calls=120), "measure": False}
    return train_policy(world(opposite_needs), topic_examples(24), embeddings=embeddings, **options).policy


class Transcriber(ParrotFakeChatModel):
    def _generate(self, messages, *args, **kwargs):
        whole = messages[-1].model_copy(update={"content": "\n".join(each.text for each in messages)})
        return super()._generate([whole], *args, **kwargs)


POLICIES = {
    "fixed": lambda: Policy.fixed("Be brief."),
    "trained": lambda: trained(WordEmbeddings()),
    "tuned": lambda: tuned(desk(), tickets(40)).policy,
}


@pytest.mark.parametrize("kind", POLICIES)
def test_a_copy_answers_as_the_original_does(kind):
    policy, model = POLICIES[kind](), Transcriber()
    question = topic_examples(1, 500)[0].text if kind == "trained" else f"Message: {tickets(1, 500)[0].text}"
    messages = [("system", SYSTEM), ("human", question)]
    smart = AdaReasoner(model=model, policy=policy)
    sent = smart.invoke(messages).text
    assert sent != model.invoke(messages).text
    for twin in (pickle.loads(pickle.dumps(smart)), copy.deepcopy(smart)):
        assert twin.invoke(messages).text == sent
    middleware = pickle.loads(pickle.dumps(AdaReasonerMiddleware(policy)))
    agent = create_agent(model, middleware=[middleware], system_prompt=SYSTEM)
    assert agent.invoke({"messages": [question]})["messages"][-1].text == sent


def test_a_learned_prompt_is_pickled_too():
    smart = AdvCoT(model=Transcriber(), strategy="single")
    assert pickle.loads(pickle.dumps(smart)).invoke("Why?").text == smart.invoke("Why?").text != "Why?"


async def test_embedding_leaves_the_loops_executor_free(monkeypatch):
    may_embed = threading.Event()

    def encode(texts):
        assert may_embed.wait(60)
        return np.array(WordEmbeddings().embed_documents(texts))

    monkeypatch.setattr(embedding, "_load", lambda name: encode)
    may_embed.set()
    smart = AdaReasoner(model=world(opposite_needs), policy=trained(None))
    may_embed.clear()
    calls = [asyncio.create_task(smart.ainvoke(each.text)) for each in topic_examples(150, 500)]
    await asyncio.sleep(0)
    try:
        await asyncio.wait_for(asyncio.to_thread(may_embed.set), 10)
    finally:
        may_embed.set()
    assert len(await asyncio.gather(*calls)) == 150
    assert b"Case 500" not in pickle.dumps(smart.policy)


FORKING = """
import asyncio, os, signal, sys, threading
if sys.argv[1] == "onnx":
    sys.modules["sentence_transformers"] = None
from langchain_adareason.policy.features.embedding import LocalEmbeddings

embedder, text = LocalEmbeddings(), "How many pears are in the baskets? " * 20
expected = embedder.embed_query(text)
asyncio.run(embedder.aembed_query(text))
threading.Thread(target=embedder.embed_documents, args=[[text] * 4]).start()
if os.fork() == 0:
    signal.alarm(60)
    found = [embedder.embed_query(text), asyncio.run(embedder.aembed_query(text))]
    os._exit(any(abs(a - b) > 1e-5 for vector in found for a, b in zip(vector, expected)))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.parametrize("runtime", ["onnx", pytest.param("torch", marks=pytest.mark.slow)])
def test_a_forked_worker_embeds(runtime):
    # With one thread, torch has no pool to lose.
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", FORKING, runtime], env=environment, check=True)


def test_no_thread_that_ends_runs_the_encoder(monkeypatch):
    threads = []

    def encode(texts):
        threads.append(threading.current_thread())
        return np.ones((len(texts), 2))

    monkeypatch.setattr(embedding, "_load", lambda name: encode)
    caller = threading.Thread(target=embedding.LocalEmbeddings().embed_query, args=["Why?"])
    caller.start()
    caller.join()
    assert [each.is_alive() for each in threads] == [True]


OUTLIVING = """
import sys, threading
sys.modules["sentence_transformers"] = None
from langchain_adareason.policy.features.embedding import LocalEmbeddings

def serve():
    threading.main_thread().join()
    print(len(LocalEmbeddings().embed_query("Why?")))

LocalEmbeddings().embed_query("How?")
threading.Thread(target=serve).start()
"""


def test_a_thread_that_outlives_the_main_one_embeds():
    assert subprocess.check_output([sys.executable, "-c", OUTLIVING], text=True).strip() == "384"


class Asking(TypedDict):
    query: str
    messages: list


class Chat(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


@pytest.mark.parametrize("state", [Asking, Chat])
def test_a_graph_whose_state_is_the_standard_typed_dict(state):
    def program(llm):
        def answer(values):
            asked.append(values.get("query") or values["messages"][0].text)
            return {"messages": [llm.invoke(asked[-1])]}

        return StateGraph(state).add_node(answer).add_edge(START, "answer").compile()

    model, examples, asked = FunctionModel(reply=lambda *_: "Answer: 1"), topic_examples(8), []
    options = {"program": program, "budget": Budget(calls=40)}
    for run in (
        lambda: evaluate({"m": program(model)}, examples),
        lambda: train_policy(model, examples, embeddings=WordEmbeddings(), **options),
        lambda: tune(model, examples, embeddings=WordEmbeddings(), **options),
        lambda: optimize_prompt(model, examples, rounds=1, **options),
    ):
        asked.clear()
        run()
        assert set() < set(asked) <= {each.text for each in examples}
