"""`tune` finds the temperature and the reasoning effort that a model needs."""

import pytest

from langchain_adareason import AdaReasoner, Budget, Policy
from tests.support.helpdesk import accuracy, is_proposer, question_in, router, tickets, tuned, usual_queue
from tests.support.server import prompt_of
from tests.support.world import FunctionModel, WordEmbeddings


def right_only_when_cool():
    def reply(messages, kwargs):
        if is_proposer(messages):
            return "Rule: Read each message with great care."
        return usual_queue(question_in(messages)) if kwargs.get("temperature", 1) < 0.3 else "hire"

    return FunctionModel(reply=reply)


def test_a_default_run_finds_the_temperature_and_it_is_saved_and_served():
    run = tuned(model := right_only_when_cool(), tickets(60), budget=Budget(calls=260))
    assert (run.report.verdict, "sets temperature to 0.0" in str(run.report)) == ("improved", True)
    smart = AdaReasoner(model=model, policy=Policy.load(run.policy.packed(), embeddings=WordEmbeddings()))
    assert accuracy(router(smart), tickets(20, 100)) == 1
    assert run.policy.choose("Message: Ticket 1 brake").action.settings == {"temperature": 0.0}


def test_a_temperature_that_changes_nothing_costs_few_calls_and_is_dropped():
    model = FunctionModel(reply=lambda *_: "hire")
    report = tuned(model, tickets(40), change="settings").report
    assert [(each.description, each.examples, each.is_kept) for each in report.changes] == [
        ("temperature=0.0", 8, False)
    ]
    assert report.is_withheld


def test_a_reasoning_model_gets_its_effort_and_no_temperature(server):
    server.respond = lambda body: (
        usual_queue(prompt_of(body)) if body.get("reasoning_effort") == "high" else "hire"
    )
    run = tuned(server.openai("o3-mini"), tickets(24), change="settings", budget=Budget(calls=100))
    assert run.policy.choose("Message: Ticket 1 brake").action.settings == {"reasoning_effort": "high"}
    assert not [body for body in server.requests if "temperature" in body]


@pytest.mark.slow
@pytest.mark.parametrize(("change", "tried"), [(None, set()), ("settings", {0.7})])
def test_a_cool_model_is_warmed_only_on_request(server, change, tried):
    server.respond = lambda _: "hire"
    tuned(server.openai(temperature=0), tickets(16), change=change, budget=Budget(calls=120))
    assert {body["temperature"] for body in server.requests} - {0} == tried


@pytest.mark.slow
def test_a_model_without_a_profile_gets_another_effort_than_the_one_that_was_set():
    def reply(messages, kwargs):
        return usual_queue(question_in(messages)) if kwargs["reasoning_effort"] == "high" else "hire"

    model = FunctionModel(reply=reply).bind(reasoning_effort="low", temperature=0)
    run = tuned(model, tickets(40), change=["settings"])
    assert run.policy.choose("Message: Ticket 1 brake").action.settings == {"reasoning_effort": "high"}
