"""A reward can see the whole run: the agent's messages, and what the program retrieved."""

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from openevals.trajectory.match import create_trajectory_match_evaluator

from langchain_adareason import Budget, Example, evaluate, tune
from langchain_adareason.rewards import Grade, JudgeReward, Reward
from tests.support.orders import Shop, orders
from tests.support.world import FunctionModel, WordEmbeddings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRACKED = [Example(question=f"{verb} order 1", answer="really in Lyon") for verb in ("Track", "Cancel")]
PASSAGE = "Lamps have a warranty of two years."
PROMPT = ChatPromptTemplate([("system", "Be brief. {context}"), ("human", "{question}")])


def tracks(state):
    return state["messages"][1].tool_calls[0]["name"] == "track"


class Tracks(Reward):
    def grade(self, output, example, trajectory):
        return Grade(score=tracks(trajectory.output) and isinstance(output, str))


def scores(shop, examples, reward, **options):
    results = evaluate({"agent": shop.agent(shop.model)}, examples, reward=reward, **options)
    return [row.outcomes["agent"].score for row in sorted(results.rows, key=lambda row: row.example.question)]


@pytest.mark.parametrize(
    "reward",
    [
        lambda output, example: output == example.answer,
        lambda output, example, trajectory: tracks(trajectory.output) and output == example.answer,
        Tracks(),
        lambda outputs: tracks(outputs),  # noqa: PLW0108
        lambda run, example: (
            len(run.outputs["messages"]) == 4 and run.outputs["output"] == example.outputs["place"]
        ),
        lambda outputs, reference_outputs: outputs == reference_outputs,
    ],
)
def test_a_reward_gets_an_agents_answer_or_its_messages(reward, server):
    assert scores(Shop(server), TRACKED, reward) == [0, 1]


@pytest.mark.parametrize(
    "reward",
    [
        lambda output, example: output["messages"][1].tool_calls[0]["args"] == example.tool_calls[0]["args"],
        create_trajectory_match_evaluator(trajectory_match_mode="strict"),
        create_trajectory_match_evaluator(trajectory_match_mode="unordered"),
    ],
)
def test_wanted_calls_are_compared_with_the_whole_output(reward, server):
    right, other = orders(2)
    wrong = Example(question="Track order 7", tool_calls=other.tool_calls)
    assert scores(Shop(server), [right, wrong], reward) == [1, 0]


def test_a_new_reward_that_reads_messages_is_not_given_a_stored_text(server, tmp_path):
    shop = Shop(server)
    scores(shop, TRACKED, lambda *_: 1, run_dir=tmp_path)
    assert scores(shop, TRACKED, Tracks(), run_dir=tmp_path) == [0, 1]


def with_retriever(llm):
    store = InMemoryVectorStore.from_documents([Document(PASSAGE)], WordEmbeddings())
    return {"context": store.as_retriever(), "question": RunnablePassthrough()} | PROMPT | llm


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "variables"),
    [
        (with_retriever, {}),
        (lambda llm: RunnablePassthrough.assign(context=lambda _: PASSAGE) | PROMPT | llm, {}),
        (lambda llm: lambda question: llm.invoke(f"{PASSAGE} {question}").text, {}),
        (lambda llm: create_agent(llm, system_prompt=PASSAGE), {}),
        (lambda llm: PROMPT | llm, {"context": PASSAGE}),
        (lambda llm: llm, {"context": PASSAGE}),
    ],
)
def test_a_judge_sees_the_context_once_and_no_other_example(program, variables):
    model = FunctionModel(reply=lambda *_: "One year.")
    judge = FunctionModel(reply=lambda *_: "Verdict: incorrect")
    examples = [Example(question=f"Lamp {n}?", answer="Two years.", variables=variables) for n in range(16)]
    options = {"reward": JudgeReward(judge), "budget": Budget(calls=120)}
    evaluate({"before": program(model)}, examples[:1], **options)
    tune(model, examples, program=program, embeddings=WordEmbeddings(), **options)
    assert {(m[-1].text.count(PASSAGE), m[-1].text.count("?")) for m, _ in judge.calls} <= {(1, 1), (1, 2)}


def test_a_judge_sees_the_history_the_tools_results_and_the_calls(server):
    shop, judge = Shop(server), FunctionModel(reply=lambda *_: "Verdict: correct")
    turns = [HumanMessage("Hello."), AIMessage("How can I help?"), HumanMessage("Track order 1")]
    example = Example(
        messages=turns, answer="It is in Lyon.", tool_calls=[{"name": "track", "args": {"order": 2}}]
    )
    respond = server.respond
    server.respond = lambda body: "In France." if body["messages"][-1]["role"] == "tool" else respond(body)
    scores(shop, [example], JudgeReward(judge))
    material = judge.calls[0][0][-1].text
    for text in (
        "really in Lyon",
        "AI: How can I help?",
        'track({"order": 2})\nIt is',
        'track({"order": 1})\nIn France.',
    ):
        assert material.count(text) == 1
