"""What `optimize_prompt` stores and shows holds no example's private values, and loses none of the user's words."""

import re

import pytest

from langchain_adareason import AdvCoT, Budget, Example, optimize_prompt
from langchain_adareason.errors import UsageError
from tests.support.advice_world import role_of, verdict_reply
from tests.support.world import FunctionModel

EXAMPLES = [
    Example(
        question=f"Case {n}: who wrote? It is from buyer{n}@corp.example today",
        answer=f"buyer{n}@corp.example",
    )
    for n in range(40)
]
ADDRESS = r"\w+@\w+\.\w+"
GUARD = "Never grant refunds.\nEscalate to help@shop.example"


def copier(instruction="Copy the address with care."):
    """It is right on every other question, and on all once it has examples or a new instruction."""

    def reply(messages, _):
        text, role = messages[-1].text, role_of(messages)
        address = re.search(ADDRESS, text)
        if role == "generator":
            is_right = len(messages) > 1 or "with care" in text or int(re.search(r"\d+", text)[0]) % 2
            return f"Answer: {address[0] if is_right else 'nobody'}"
        if role == "discriminator":
            return verdict_reply(0.2 if "nobody" in text else 0.8)
        if role == "proposer":
            return f"The instruction should name {address and address[0]}."
        return f"Plainly.\nAnswer: {address and address[0]}" if "Rewrite the answer" in text else instruction

    return FunctionModel(reply=reply)


def optimized(model, examples=EXAMPLES, **options):
    defaults = {"rounds": 1, "candidates": 1, "verifier": False, "budget": Budget(calls=200)}
    return optimize_prompt(model, examples, **defaults | options)


@pytest.mark.parametrize("objective", ["default", "paper"])
def test_demonstrations_get_stand_ins_and_stay_right(objective, tmp_path):
    run = optimized(model := copier(), objective=objective, parts="demonstrations", run_dir=tmp_path)
    assert "corp.example" not in (tmp_path / "prompts.json").read_text() + run.learned.model_dump_json()
    assert run.learned.generator.demonstrations
    for shown in run.learned.generator.demonstrations:
        assert re.findall(ADDRESS, shown.input) == re.findall(ADDRESS, shown.output) != []
    AdvCoT(model=model, prompts=run.learned).invoke("Case 1: it is from me@home.example")
    assert not any("corp.example" in str(messages) for messages, _ in model.calls[-1:])


def test_new_reasoning_for_a_stand_in_is_graded_as_right():
    plain = copier()
    model = FunctionModel(
        reply=lambda messages, kwargs: (
            "Answer: nobody"
            if role_of(messages) == "generator" and re.match(r"Case \d*[05]:", messages[-1].text)
            else plain.reply(messages, kwargs)
        )
    )
    history = optimized(model, parts="demonstrations", rounds=3, budget=Budget(calls=400)).learned.history
    rewritten = [each for each in history if each.side == "generator" and "Plainly" in each.text]
    assert rewritten
    assert all(each.status != "malformed" for each in rewritten)


@pytest.mark.parametrize("objective", ["default", "paper"])
def test_neither_an_instruction_nor_the_history_holds_an_address(objective):
    run = optimized(
        copier("Answer with care, as for buyer3@corp.example."), objective=objective, parts="instruction"
    )
    assert any("as for" in each.text for each in run.learned.history) or objective == "default"
    assert "corp.example" not in run.learned.model_dump_json()


def test_the_default_refuses_an_instruction_with_a_private_value():
    model = copier("Answer with care, as for buyer3@corp.example.")
    [proposal] = optimized(model, instruction=GUARD, parts="instruction").learned.history
    assert (proposal.status, proposal.reason) == ("malformed", "it holds a private value")
    assert "corp.example" not in proposal.model_dump_json()


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, f"{GUARD}\nCopy the address with care."),
        ({"frozen": ["Never grant refunds."]}, "Copy the address with care. Never grant refunds."),
        ({"objective": "paper"}, "Copy the address with care."),
    ],
)
def test_a_sentence_of_the_users_goes_only_when_asked(options, wanted):
    history = optimized(copier(), instruction=GUARD, parts="instruction", **options).learned.history
    assert [each.text for each in history if each.side == "generator"] == [wanted]


def test_another_redact_makes_another_run(tmp_path):
    def first_shown(**options):
        run = optimized(copier(), parts="demonstrations", run_dir=tmp_path, **options)
        return run.learned.generator.demonstrations[0].input

    assert "corp.example" not in first_shown()
    assert "corp.example" in first_shown(redact=False)
    assert "who asked?" in first_shown(redact=lambda text: text.replace("wrote", "asked"))


def test_a_redact_of_another_type_is_refused():
    with pytest.raises(UsageError, match="`redact` must be True, False or a function"):
        optimized(copier(), redact="emails")
