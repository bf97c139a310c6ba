import itertools
import json
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_tests.unit_tests import ChatModelUnitTests
from pydantic import BaseModel

from langchain_adareason import AdvCoT, Prompts
from tests.support.advice_world import verdict_reply
from tests.support.server import tool_call
from tests.support.world import FunctionModel

PROMPTS = Prompts(
    generator={"instruction": "Be {exact}.", "demonstrations": [{"input": "1+1?", "output": "2"}]}
)


def in_turn(*answers):
    script = iter(answers)
    return FunctionModel(reply=lambda *_: f"Answer: {next(script)}")


def rating(chances):
    return FunctionModel(reply=lambda m, _: verdict_reply(chances[m[-1].text.split()[-2]]))


class TestStandardSuite(ChatModelUnitTests):
    @property
    def chat_model_class(self):
        return AdvCoT

    @property
    def chat_model_params(self):
        from langchain_openai import ChatOpenAI

        return {"model": ChatOpenAI(model="gpt-4o-mini", api_key="dummy")}


def test_one_path_streams_and_keeps_the_callers_system_message(server):
    chunks = list(
        AdvCoT(model=server.openai(), prompts=PROMPTS).stream([("system", "Rules."), ("human", "2+2?")])
    )
    assert (len(chunks) > 1, "".join(chunk.text for chunk in chunks)) == (True, "Answer: 4")
    assert [m["content"] for m in server.requests[0]["messages"]] == [
        "Rules.",
        "1+1?",
        "2",
        "2+2?\n\nBe {exact}.",
    ]


@pytest.mark.parametrize(
    ("strategy", "chances", "expected"),
    [
        ("vote", {}, "7"),
        ("best_of_n", {"7": 0.4, "8": 0.6}, "8"),
        ("weighted_vote", {"7": 0.4, "8": 0.6}, "7"),
        ("weighted_vote", {"7": 0.2, "8": 0.6}, "8"),
    ],
)
async def test_each_strategy_picks_its_answer_and_counts_every_call(strategy, chances, expected):
    model, verifier = in_turn(7, 8, 7), rating(chances)
    reply = await AdvCoT(model=model, verifier=verifier, strategy=strategy).ainvoke("How many?")
    assert reply.text == f"Answer: {expected}"
    assert reply.usage_metadata["output_tokens"] == 2 * 3 + 3 * len(verifier.calls)
    assert len(verifier.calls) == (0 if strategy == "vote" else 3)


def test_a_vote_samples_side_by_side_and_stops_once_two_readable_answers_agree():
    together = threading.Barrier(2)
    model = FunctionModel(reply=lambda *_: (together.wait(10), "Answer: 7")[1])
    assert (
        AdvCoT(model=model, strategy="vote", paths=5).invoke("?").response_metadata["adv_cot"]["paths"] == 2
    )
    unreadable = in_turn("", "", 3, 3, 9)
    assert AdvCoT(model=unreadable, strategy="vote", paths=5).invoke("?").text == "Answer: 3"
    assert len(unreadable.calls) == 4


def test_the_callers_schema_binds_the_paths_and_not_the_verifier(server):
    class Count(BaseModel):
        value: int

    values = itertools.cycle([1, 2, 3])

    def respond(body):
        if "response_format" in body:
            return json.dumps({"value": next(values)})
        return "Verdict: (A)" if '"value": 2' in body["messages"][-1]["content"] else "Verdict: (B)"

    server.respond = respond
    assert AdvCoT(model=server.openai(), strategy="best_of_n").with_structured_output(Count).invoke(
        "?"
    ) == Count(value=2)
    assert ["response_format" in request for request in server.requests] == [True] * 3 + [False] * 3


def test_in_an_agent_a_tool_call_is_not_voted_on(server):
    @tool
    def count() -> int:
        """Count."""
        return 4

    server.respond = lambda body: (
        "Answer: 4" if body["messages"][-1]["role"] == "tool" else tool_call("count")
    )
    agent = create_agent(AdvCoT(model=server.openai(), strategy="vote"), [count])
    assert agent.invoke({"messages": [("human", "How many?")]})["messages"][-1].text == "Answer: 4"
    assert len(server.requests) == 1 + 2
