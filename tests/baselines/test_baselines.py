import asyncio
import itertools
import json
import re

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel

from langchain_adareason import Budget, Example, baselines, evaluate
from langchain_adareason.errors import UsageError
from tests.support.advice_world import advice_world, role_of, verdict_reply
from tests.support.server import tool_call
from tests.support.world import (
    FunctionModel,
    WordEmbeddings,
    method_in,
    opposite_needs,
    strategy_space,
    topic_examples,
    world,
)

EXAMPLES = topic_examples(24)
WITHOUT_LEARNING = [
    baselines.cot,
    baselines.think_short,
    lambda model: baselines.few_shot(model, EXAMPLES),
    baselines.best_of_n,
    baselines.self_consistency,
    baselines.tree_of_thought,
]


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def ask(mode):
    return lambda model, text: model.invoke(text) if mode == "sync" else asyncio.run(model.ainvoke(text))


@pytest.fixture
def learn(mode):
    def run(name, *args, **kwargs):
        if mode == "sync":
            return getattr(baselines, name)(*args, **kwargs)
        return asyncio.run(getattr(baselines, f"a{name}")(*args, **kwargs))

    return run


def scripted(*replies, rate=None):
    """Replies in turn, and as a scorer rates each case by `rate`."""
    turns = itertools.cycle(replies)

    def reply(messages, kwargs):
        return verdict_reply(rate(messages[-1].text)) if role_of(messages) == "discriminator" else next(turns)

    return FunctionModel(reply=reply)


def texts(call):
    return [message.text for message in call[0]]


def test_the_public_names_are_pinned():
    learning = {"auto_cot", "adv_icl", "best_action"}
    fixed = {"cot", "think_short", "few_shot", "best_of_n", "self_consistency", "tree_of_thought"}
    assert set(baselines.__all__) == {"Baseline", *fixed, *learning, *(f"a{name}" for name in learning)}


def test_cot_and_think_short_add_an_instruction_at_temperature_zero(ask):
    model = scripted("Answer: 4")
    assert ask(baselines.cot(model, answer_format=False), "2+2?").text == "Answer: 4"
    ask(baselines.think_short(model), "2+2?")
    assert texts(model.calls[0]) == ["2+2?\n\nLet's think step by step."]
    assert re.fullmatch(r'2\+2\?\n\n.*very short\. End your reply with "Answer:".*', texts(model.calls[1])[0])
    assert [kwargs["temperature"] for _, kwargs in model.calls] == [0, 0]


def test_few_shot_shows_every_label_after_the_system_message():
    examples = [
        Example(question=f"Ticket {n}", answer=["bug", "billing", "sales"][n // 6], rationale="Hm.")
        for n in range(18)
    ]
    model = scripted("bug")
    method = baselines.few_shot(model, examples, shots=3, answer_format=False)
    method.invoke([("system", "Route it."), ("human", "New ticket")])
    system, *shown, question = texts(model.calls[0])
    assert (system, question) == ("Route it.", "New ticket")
    assert sorted(shown[1::2]) == ["Hm.\nbilling", "Hm.\nbug", "Hm.\nsales"]
    assert method.spend.calls == 0


def test_self_consistency_draws_every_sample_and_votes(ask):
    model = scripted(
        "Answer: 3", "So the answer is 3.0", "Answer: 4", "Answer: 4", "Answer: 4.0", "No idea, sorry."
    )
    reply = ask(baselines.self_consistency(model, samples=6), "2+2?")
    assert reply.text.startswith("Answer: 4")
    assert [kwargs["temperature"] for _, kwargs in model.calls] == [0.7] * 6
    assert reply.usage_metadata["output_tokens"] == 16


def test_best_of_n_follows_its_scorer_against_the_majority(ask):
    model = scripted("Answer: 3", "Answer: 4", "Answer: 3")
    scorer = scripted("", rate=lambda case: 0.9 if "Answer: 4" in case else 0.4)
    assert ask(baselines.best_of_n(model, samples=3, scorer=scorer), "2+2?").text == "Answer: 4"
    assert (len(model.calls), [len(messages) for messages, _ in scorer.calls]) == (3, [2, 2, 2])


def test_tree_of_thought_keeps_two_chains_and_answers_from_the_best(ask):
    worth = {"a": 0.9, "b": 0.6, "a0": 0.3, "a1": 0.8, "b0": 0.7, "b1": 0.2, "b01": 0.95}
    endings = {}

    def reply(messages, kwargs):
        text = messages[-1].text
        last = ["", *re.findall(r"<(\w+)>", text)][-1]
        if role_of(messages) == "discriminator":
            return verdict_reply(worth.get(last, 0.1))
        if "Write step" not in text:
            return f"Answer: {last}"
        return f"<{last}{next(endings.setdefault(last, iter('01' if last else 'ab')))}>"

    model = FunctionModel(reply=reply)
    answer = ask(baselines.tree_of_thought(model), "Which?")
    assert answer.text == "Answer: b01"
    assert answer.response_metadata["baseline"]["steps"] == ["<b>", "<b0>", "<b01>"]
    assert set(endings) == {"", "a", "b", "a1", "b0"}
    assert len(model.calls) == 19
    assert answer.usage_metadata["output_tokens"] == 10 + 8 * 3 + 2


class Route(BaseModel):
    team: str


@pytest.mark.parametrize("build", WITHOUT_LEARNING)
def test_a_schema_is_kept_for_the_answer(build, server):
    def respond(body):
        if "response_format" in body:
            return json.dumps({"team": "billing"})
        return f"Thought {len(server.requests)}.\nVerdict: (A)"

    server.respond = respond
    assert build(server.openai()).with_structured_output(Route).invoke("Refund?") == Route(team="billing")
    asks_for_prose = [
        body for body in server.requests if re.search("Write step|Verdict: .B", json.dumps(body))
    ]
    assert not any("response_format" in body for body in asks_for_prose)


@pytest.mark.parametrize("build", WITHOUT_LEARNING)
def test_an_agent_keeps_its_tools(build, server):
    ran = []

    def count() -> str:
        """Count them."""
        ran.append(1)
        return "7"

    def respond(body):
        if "tools" not in body:
            return "Verdict: (A)"
        return "Answer: 7" if body["messages"][-1]["role"] == "tool" else tool_call("count")

    server.respond = respond
    result = create_agent(build(server.openai()), [count]).invoke({"messages": [("human", "How many?")]})
    assert (result["messages"][-1].text, ran) == ("Answer: 7", [1])


def test_auto_cot_shows_its_own_reasoning_from_each_cluster(learn, tmp_path):
    model = world(lambda prompt: 0.0)
    options = {"shots": 2, "embeddings": WordEmbeddings(), "run_dir": tmp_path}
    method = learn("auto_cot", model, EXAMPLES, **options)
    assert method.spend.calls == len(model.calls) == 2
    method.invoke("Case 99: new?")
    *shown, question = texts(model.calls[-1])
    assert sorted(text.split()[4] for text in shown[::2]) == ["orchard", "railway"]
    for asked, reply in zip(shown[::2], shown[1::2], strict=True):
        assert reply.endswith(f"well \nAnswer: {int(asked.split()[1].strip(':')) + 1}")
    assert question.startswith("Case 99: new?\n\nLet's think step by step.")
    assert learn("auto_cot", model, EXAMPLES, **options).spend == method.spend
    assert len(model.calls) == 3


def test_auto_cot_passes_over_empty_replies_within_its_budget():
    model = scripted("", "Answer: 1", "", "")
    options = {"shots": 2, "embeddings": WordEmbeddings(), "max_concurrency": 1}
    with pytest.warns(UserWarning, match="1 of its 2 clusters"):
        method = baselines.auto_cot(model, EXAMPLES, budget=Budget(calls=3), **options)
    assert method.spend.calls == len(model.calls) == 3
    method.invoke("New?")
    assert texts(model.calls[-1])[1:-1] == ["Answer: 1"]


def test_auto_cot_reasons_through_the_program():
    def program(llm):
        return ChatPromptTemplate([("human", "{context} / {question}")]) | llm | StrOutputParser()

    model = scripted("Answer: 1")
    examples = [Example(question="How many?", answer="1", variables={"context": c}) for c in ("Red", "Blue")]
    method = baselines.auto_cot(model, examples, program=program, embeddings=WordEmbeddings())
    program(method).invoke({"context": "Green", "question": "How many?"})
    shown, _, question = texts(model.calls[-1])
    assert shown in {"Red / How many?", "Blue / How many?"}
    assert question == "Green / How many?\n\nLet's think step by step."


def test_adv_icl_learns_without_a_proposer_and_answers_in_one_call(learn):
    model = advice_world()
    method = learn("adv_icl", model, EXAMPLES, budget=Budget(calls=80))
    assert method.spend.calls == len(model.calls) <= 80
    assert {role_of(messages) for messages, _ in model.calls} == {"generator", "discriminator", "modifier"}
    method.invoke("Case 99: new?")
    assert len(model.calls) == method.spend.calls + 1
    assert len(model.calls[-1][0]) > 1


def test_best_action_serves_the_action_that_is_best_on_average(learn):
    model = world(lambda prompt: 0.85 if method_in(prompt) == 3 else opposite_needs(prompt))
    method = learn(
        "best_action", model, topic_examples(60), space=strategy_space(4), budget=Budget(calls=120)
    )
    assert method.spend.calls == len(model.calls) == 120
    replies = method.batch(
        [example.text for example in topic_examples(4, start=100)] + ["Case 7\n(A) x\n(B) y"]
    )
    assert {reply.response_metadata["adareason"]["action"] for reply in replies} == {"strategy=s3"}


def test_best_action_can_show_worked_examples():
    model = world(lambda prompt: float("Worked examples" in prompt))
    method = baselines.best_action(model, EXAMPLES, space="extended", cost_weight=0, budget=Budget(calls=60))
    assert method.invoke("Case 99: new?").text.endswith("Answer: 99")


def test_evaluating_on_a_training_example_is_refused():
    model = world(lambda prompt: 1.0)
    method = baselines.few_shot(model, EXAMPLES[:2])
    assert evaluate({"m": method}, EXAMPLES[2:6]).methods["m"].overall.accuracy.value == 1
    with pytest.raises(UsageError, match="learned from example q1"):
        evaluate({"m": method}, EXAMPLES[1:6])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda model: baselines.self_consistency(model, samples=0), "`samples`"),
        (lambda model: baselines.tree_of_thought(model, depth=1.5), "`depth`"),
        (lambda model: baselines.few_shot(model, []), "empty"),
        (lambda model: baselines.cot("gpt-4o"), "chat model"),
        (lambda model: baselines.adv_icl(model, EXAMPLES, rounds=2), "'rounds'"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(scripted("x"))
