"""`tune` corrects a model that leans towards one label, from the log-probabilities of a real client."""

import json
import math
import random
import re
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel, create_model

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Budget, Example, Policy, tune
from tests.support.server import LoopbackServer, error, prompt_of
from tests.support.world import WordEmbeddings

MOODS = ("calm", "cross", "glad")
PROMPT = ChatPromptTemplate([("system", "Name the mood."), ("human", "Note: {question}")])


def notes(count, start=0, labels=MOODS):
    return [
        Example(question=f"Entry {number}", answer=labels[number % len(labels)], id=f"n{number}")
        for number in range(start, start + count)
    ]


def odds(body, labels, leaning):
    """It can tell the labels apart, but favours the first by `leaning`, whatever it is shown."""
    number = int(re.findall(r"Entry (\d+)", prompt_of(body))[-1])
    draw = random.Random(number)
    weights = {
        label: math.exp(3 * (place == number % len(labels)) + leaning * (place == 0) + draw.gauss(0, 0.7))
        for place, label in enumerate(labels)
    }
    return {label: weight / sum(weights.values()) for label, weight in weights.items()}


def tokens_of(label):
    return re.findall(r"\w+?_|\w+", label)


def leaning_model(labels=MOODS, leaning=5.0, before="", after=""):
    def entry(text, chance=1.0):
        return {"token": text, "logprob": math.log(chance), "bytes": None}

    def respond(body):
        if "Write one short" in prompt_of(body) or "Entry" not in prompt_of(body):
            return "I do not know."
        chances = odds(body, labels, leaning)
        said = max(chances, key=chances.get)
        steps = [{before: 1.0}] * bool(before)
        for place in range(len(own := tokens_of(said))):
            steps.append(step := {own[place]: 0.0})
            rivals = [each for each in labels if tokens_of(each)[:place] == own[:place]]
            for each in rivals:
                token = tokens_of(each)[place]
                step[token] = step.get(token, 0.0) + chances[each] / sum(map(chances.get, rivals))
        listed = [[entry(*each) for each in step.items()] for step in steps + [{after: 1.0}] * bool(after)]
        content = [{**each[0], "top_logprobs": each[: body.get("top_logprobs", 0)]} for each in listed]
        return {
            "content": before + said + after,
            "logprobs": {"content": content} if body.get("logprobs") else None,
        }

    return respond


def text_chain(llm):
    return PROMPT | llm | StrOutputParser()


def tuned(server, examples=None, model="test-model", **options):
    options = {"program": text_chain, "budget": Budget(calls=200), "embeddings": WordEmbeddings(), **options}
    return tune(server.openai(model, temperature=0), examples or notes(60), **options)


def served(server, policy, program=text_chain):
    policy = Policy.load(policy.packed(), embeddings=WordEmbeddings())
    return program(AdaReasoner(model=server.openai(temperature=0), policy=policy))


def share_right(chain, examples, label=lambda output: output):
    outputs = chain.batch([{"question": each.question} for each in examples])
    return sum(label(out) == each.answer for out, each in zip(outputs, examples, strict=True)) / len(examples)


@pytest.fixture(scope="module")
def calibrated():
    with LoopbackServer(leaning_model()) as server:
        yield server, tuned(server)


@pytest.mark.slow
def test_a_default_run_corrects_a_leaning_that_examples_leave(calibrated):
    server, run = calibrated
    assert (run.report.verdict, "calibrated labels" in str(run.report)) == ("improved", True)
    assert share_right(text_chain(server.openai()), fresh := notes(30, 500)) < 0.45
    server.requests.clear()
    assert share_right(served(server, run.policy), fresh) > 0.9
    assert len(server.requests) == len(fresh)


async def test_listeners_get_only_the_label_that_is_returned(calibrated):
    server, run = calibrated
    chain, question = served(server, run.policy), {"question": "Entry 500"}
    assert text_chain(server.openai()).invoke(question) == "calm"
    events = [each async for each in chain.astream_events(question)]
    streamed = "".join(e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream")
    assert ("".join(chain.stream(question)), streamed) == ("glad", "glad")


def test_a_correction_is_not_overruled(calibrated):
    server, run = calibrated
    corrected = run.policy.with_examples([Example(question="Entry 500", answer="calm")])
    questions = [{"question": "Entry 500"}, {"question": "Entry 503 of today"}]
    assert served(server, corrected).batch(questions) == ["calm", "glad"]


def test_the_verdict_is_on_the_calibrated_policy(calibrated):
    report = calibrated[1].report
    assert (len(report.pairs), report.after.accuracy.value > 0.9) == (42, True)


def test_a_client_that_always_streams_is_calibrated(calibrated):
    server, run = calibrated
    chain = text_chain(AdaReasoner(model=server.openai(streaming=True), policy=run.policy))
    assert chain.invoke({"question": "Entry 500"}) == "glad"


def test_a_fallback_is_not_given_another_models_offsets(calibrated, server):
    server.respond = lambda _: error(500)
    model = server.openai().with_fallbacks([calibrated[0].openai("other")])
    chain = text_chain(AdaReasoner(model=model, policy=calibrated[1].policy))
    assert chain.invoke({"question": "Entry 500"}) == "calm"


def test_a_later_run_calibrates_a_new_label_too(calibrated, server):
    server.respond = leaning_model(labels := (*MOODS, "weary"))
    run = tuned(server, notes(60, 1000, labels), start_from=calibrated[1].policy)
    assert share_right(served(server, run.policy), notes(32, 500, labels)) > 0.9


def test_an_agents_structured_response_has_the_new_label(server):
    def agent(llm, *middleware):
        strategy = ProviderStrategy(Mood)
        return create_agent(
            llm, system_prompt="Name the mood.", response_format=strategy, middleware=middleware
        )

    server.respond = leaning_model(before='{"mood": "', after='"}')
    middleware = AdaReasonerMiddleware(tuned(server, program=agent).policy)
    state = agent(server.openai(), middleware).invoke({"messages": [("user", "Entry 500")]})
    assert (state["structured_response"].mood, state["messages"][-1].text) == ("glad", '{"mood": "glad"}')


@pytest.mark.parametrize(
    "respond",
    [
        lambda _: "calm",
        leaning_model(before="It is hard to call this "),
        leaning_model(after=" is what I would say"),
        leaning_model(before='{"mood": "', after='", "why": "no insult"}'),
    ],
)
def test_a_reply_stays_unless_it_is_one_label_with_its_odds(calibrated, server, respond):
    server.respond, question = respond, {"question": "Entry 500"}
    assert served(server, calibrated[1].policy).invoke(question) == text_chain(server.openai()).invoke(
        question
    )


def test_labels_that_begin_alike_are_told_apart(server):
    labels = ("very_cross", "very_glad", "calm")
    server.respond = leaning_model(labels)
    run = tuned(server, notes(60, labels=labels), change="calibration")
    assert share_right(served(server, run.policy), notes(30, 501, labels)) > 0.9


class Mood(BaseModel):
    mood: Literal[MOODS]


@pytest.mark.slow
def test_the_parsed_object_has_the_new_label(server):
    def program(llm):
        return PROMPT | llm.with_structured_output(Mood)

    server.respond = leaning_model(before='{"mood": "', after='"}')
    chain = served(server, tuned(server, program=program).policy, program)
    assert share_right(chain, notes(30, 500), lambda output: output.mood) > 0.9


@pytest.mark.slow
def test_a_truth_value_keeps_its_type(server):
    def program(llm):
        return PROMPT | llm.with_structured_output(create_model("Verdict", is_rude=(bool, ...)))

    server.respond = leaning_model(("false", "true"), before='{"is_rude": ', after="}")
    examples = [Example(question=f"Entry {n}", answer={"is_rude": bool(n % 2)}) for n in range(60)]
    chain = served(server, tuned(server, examples, program=program).policy, program)
    assert [chain.invoke({"question": f"Entry {n}"}).is_rude for n in (500, 501)] == [False, True]


def test_a_model_that_does_not_lean_is_served_without_log_probabilities(server):
    server.respond = leaning_model(leaning=0)
    run = tuned(server)
    assert any(body.get("logprobs") for body in server.requests)
    assert "calibration" not in [each.kind for each in run.report.changes]
    server.requests.clear()
    served(server, run.learned).invoke({"question": "Entry 500"})
    assert "logprobs" not in json.dumps(server.requests)


def test_a_server_that_rejects_log_probabilities_without_saying_so_loses_one_example(server):
    usual = leaning_model()
    server.respond = lambda body: error(400, "Bad request") if body.get("logprobs") else usual(body)
    report = tuned(server).report
    assert (sum("logprobs" in body for body in server.requests), report.after.failures) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"model": "o3-mini"},
        {"portable": True},
        {"change": "examples"},
        {"examples": notes(24, labels=("calm", "calmer", "glad"))},
    ],
)
def test_they_are_not_asked_for_where_they_could_not_be_used(server, options):
    server.respond = leaning_model()
    tuned(server, **{"examples": notes(24), **options})
    assert not any("logprobs" in body for body in server.requests)


@pytest.mark.slow
def test_a_resumed_run_pays_for_nothing_again(server, tmp_path):
    server.respond = leaning_model()
    first, paid = tuned(server, run_dir=tmp_path), len(server.requests)
    assert tuned(server, run_dir=tmp_path).policy.fingerprint == first.policy.fingerprint
    assert len(server.requests) == paid
