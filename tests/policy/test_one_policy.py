"""Whichever function made a policy, it is the same class, and all of its methods work."""

import json
from functools import cache

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from langchain_adareason import (
    ActionSpace,
    AdaReasoner,
    AdvCoT,
    Budget,
    Example,
    Policy,
    Prices,
    Prompts,
    train_policy,
)
from langchain_adareason.errors import UsageError
from tests.support.helpdesk import desk, question_in, router, shown_in, tickets, tuned, usual_queue
from tests.support.world import FunctionModel, WordEmbeddings

SPACE = ActionSpace(
    template="{question}\n\n{style}", axes={"style": {"calm": "Stay calm.", "loud": "Shout."}}
)
CORRECTION = Example(question="Ticket 900 stolen tandem insurance", answer="claims")
PROMPTS = Prompts(
    generator={"instruction": "Be brief.", "demonstrations": [{"input": "One?", "output": "1"}]}
)


def trained(model=None, **options):
    defaults = {
        "program": router,
        "space": SPACE,
        "embeddings": WordEmbeddings(),
        "budget": Budget(calls=100),
    }
    return train_policy(model or desk(), tickets(30, 200), **defaults | options)


MAKERS = {
    "tuned": lambda: tuned(desk(), tickets(30), budget=Budget(calls=70)).policy,
    "trained": lambda: trained().learned,
    "reinforce": lambda: trained(learner="reinforce", budget=Budget(calls=40)).learned,
    "fixed": lambda: Policy.load(Policy.fixed("Be brief.").packed(), embeddings=WordEmbeddings()),
    "prompts": lambda: Policy.load(PROMPTS.to_policy().packed(), embeddings=WordEmbeddings()),
}


@cache
def made(name):
    return MAKERS[name]()


def sent(policy, question="Ticket 901 stolen tandem insurance"):
    model = FunctionModel(reply=lambda *_: "hire")
    router(AdaReasoner(model=model, policy=policy)).invoke({"question": question})
    return [message.text for message in model.calls[-1][0]]


@pytest.mark.filterwarnings("ignore:No stored example has the label")
@pytest.mark.parametrize("name", MAKERS)
def test_every_method_works_on_every_policy(name, tmp_path):
    policy = made(name)
    corrected = policy.with_examples([CORRECTION]).with_cost_weight(0.0)
    corrected.save(tmp_path)
    loaded = Policy.load(tmp_path, embeddings=WordEmbeddings())
    assert json.loads((tmp_path / "policy.json").read_text())["format"] == 3
    assert loaded.fingerprint == corrected.fingerprint != policy.fingerprint
    assert sent(loaded)[-2] == "claims" not in sent(policy)
    unrelated = "Ticket 902 brake chain spoke puncture gear today"
    assert sent(loaded, unrelated)[-1] == sent(policy, unrelated)[-1]
    assert loaded.choose(f"Message: {CORRECTION.text}").shown


def test_a_tuned_policy_gives_up_its_examples_at_a_weight_that_they_do_not_earn():
    policy, plain = made("tuned"), sent(Policy.fixed())
    thrifty = Policy.load(policy.with_cost_weight(5).packed(), embeddings=WordEmbeddings())
    assert sent(thrifty) == plain != sent(policy)
    assert sent(thrifty.with_cost_weight(0.001)) == sent(policy)
    assert sent(thrifty.with_cost_weight(5, Prices(input=0, output=1))) == sent(policy)


def test_training_goes_on_from_a_tuned_policy_and_is_judged_against_it():
    def reply(messages, _):
        is_right = shown_in(messages) and "Stay calm." in messages[-1].text
        return usual_queue(question_in(messages)) if is_right else "unsure"

    run = trained(model := FunctionModel(reply=reply), start_from=made("tuned"))
    assert all(shown_in(messages) for messages, _ in model.calls)
    assert (run.report.verdict, run.report.before.accuracy.value) == ("improved", 0)
    served = sent(Policy.load(run.policy.packed(), embeddings=WordEmbeddings()))
    *examples, question = sent(made("tuned"))
    assert served == [*examples, f"{question}\n\nStay calm."]


@pytest.mark.parametrize("name", ["fixed", "prompts"])
def test_training_keeps_a_single_instruction_that_it_starts_from(name):
    run = trained(model := desk(), start_from=made(name), budget=Budget(calls=60))
    assert all("Be brief." in messages[-1].text for messages, _ in model.calls)
    assert "Be brief." in sent(run.policy)[-1]


def test_start_from_must_be_a_policy():
    with pytest.raises(UsageError, match="must be a Policy"):
        trained(start_from="runs/policy")


def test_no_accuracy_is_traded_for_a_saving_unless_that_is_asked_for():
    def choices(**options):
        model = FunctionModel(
            reply=lambda messages, _: "Hm. " * (1 if "Shout." in messages[-1].text else 400)
        )
        run = trained(
            model, reward=lambda output, _: 1.0 if len(output) > 9 else 0.95, measure=False, **options
        )
        return {run.policy.choose(f"Message: {each.text}").action.name for each in tickets(10, 200)}

    assert "style=loud" not in choices()
    assert choices(cost_weight=0.1) == {"style=loud"}


def test_prompts_send_the_same_as_a_policy_and_their_verifier_gets_no_schema(server):
    class Count(BaseModel):
        number: int

    server.respond = lambda body: '{"number": 2}' if "response_format" in body else "Verdict: (A)"
    prompts = PROMPTS.model_copy(update={"strategy": "best_of_n", "paths": 2})
    views = [
        AdvCoT(model=server.openai(), prompts=prompts),
        AdaReasoner(model=server.openai(), policy=prompts.to_policy()),
    ]
    assert [each.with_structured_output(Count).invoke("Two?") for each in views] == [Count(number=2)] * 2
    assert server.requests[:4] == server.requests[4:]
    assert ["response_format" in body for body in server.requests[4:]] == [True, True, False, False]


def test_a_trained_policy_takes_a_correction_that_calls_a_tool():
    calls = [{"name": "report_theft", "args": {"bike": "tandem"}}]
    policy = made("trained").with_examples([Example(question=CORRECTION.text, tool_calls=calls)])
    model = FunctionModel(reply=lambda *_: "hire")
    AdaReasoner(model=model, policy=policy).invoke(CORRECTION.text)
    [made_call] = [
        call for each in model.calls[-1][0] if isinstance(each, AIMessage) for call in each.tool_calls
    ]
    assert made_call["name"] == "report_theft"


def test_a_redact_function_is_not_forgotten_along_the_way():
    policy = made("fixed").with_examples([CORRECTION], redact=str.lower)
    with pytest.raises(UsageError, match="`redact` function"):
        policy.with_examples([CORRECTION])
    with pytest.raises(UsageError, match="`redact` function"):
        trained(start_from=policy)
