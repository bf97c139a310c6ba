"""What a policy stores of one customer never reaches another."""

import json
import re

import pytest
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser

from langchain_adareason import Example
from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from tests.support.shop import SHAPES, Shape, orders_in, prompt, question, wish_of

TEXT, AGENT, CHAT = (SHAPES[name] for name in ("text", "agent", "chat"))


def address(order):
    return f"buyer{order}@garden-mail.org"


def key(order):
    return f"sk-proj-{digest(order) * 2}"


def saved(policy):
    return policy.files()["policy.json"].decode()


def signed(order):
    return Example(question=f"{question(order)}, says {address(order)}", answer=wish_of(order))


PLACES = {
    "question": Shape(TEXT.program, signed, TEXT.say),
    "variables": Shape(
        lambda llm: prompt("From {sender} with {key}: {question}") | llm | StrOutputParser(),
        lambda n: TEXT.example(n).model_copy(update={"variables": {"sender": address(n), "key": key(n)}}),
        TEXT.say,
    ),
    "history": Shape(
        CHAT.program,
        lambda n: Example(messages=[f"I am {address(n)}", AIMessage("Yes?"), question(n)], answer=wish_of(n)),
        CHAT.say,
    ),
    "tool results": Shape(
        AGENT.program,
        AGENT.example,
        AGENT.say,
        {
            "tool_results": dict.fromkeys(
                AGENT.options["tool_results"], lambda order: f"Told {address(order)}"
            )
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_addresses_and_keys_get_stand_ins_of_their_shape(place):
    shape = PLACES[place]
    run, examples = shape.tuned(), shape.examples()
    assert run.report.verdict == "improved"
    text = saved(run.policy)
    assert len(set(re.findall(r"\w+@[\w.-]+", text))) > 5
    for example in examples:
        [order] = orders_in(example.conversation)
        assert not [value for value in (address(order), key(order), digest(example)) if value in text]


def test_redact_takes_a_function_or_nothing_and_corrections_follow_it():
    shape, correction = PLACES["question"], [signed(902)]
    assert address(902) not in saved(shape.tuned().policy.with_examples(correction))
    assert address(902) in saved(shape.tuned(redact=False).policy.with_examples(correction))

    def nameless(text):
        return re.sub(r"buyer\d+", "somebody", text)

    policy = shape.tuned(redact=nameless).policy
    with pytest.raises(UsageError, match="Give `with_examples` the same"):
        policy.with_examples(correction)
    text = saved(policy.with_examples(correction, redact=nameless))
    assert set(re.findall(r"\w+@[\w.-]+\w", text)) == {"somebody@garden-mail.org"}
    with pytest.raises(UsageError, match="redact"):
        shape.tuned(redact="yes")


def test_another_redact_makes_another_run(tmp_path):
    shape = PLACES["question"]
    assert "garden-mail" in saved(shape.tuned(redact=False, run_dir=tmp_path).policy)
    assert "garden-mail" not in saved(shape.tuned(run_dir=tmp_path).policy)


def test_an_answer_that_is_a_private_value_is_still_taught_and_graded():
    def say(order, wish, messages):
        return address(order) if wish == wish_of(order) else "nobody"

    shape = Shape(TEXT.program, lambda n: signed(n).model_copy(update={"answer": address(n)}), say)
    run = shape.tuned()
    assert (run.report.verdict, run.report.after.accuracy.value) == ("improved", 1)
    *turns, _ = shape.served(run.policy, {"question": signed(902).text})[1:]
    assert len({turn.text for turn in turns[1::2]}) > 1
    assert all(
        asked.text.endswith(f"says {said.text}") for asked, said in zip(turns[::2], turns[1::2], strict=True)
    )
    assert "garden-mail" not in saved(run.policy)


def test_addresses_that_are_labels_stay_and_one_customers_own_is_not_shown():
    shape = Shape(
        TEXT.program,
        lambda n: signed(n).model_copy(update={"answer": f"{wish_of(n)}@plant-shop.org"}),
        lambda _, wish, __: f"{wish}@plant-shop.org",
    )
    lone = Example(question="Who placed order 7", answer=address(7))
    run = shape.tuned(examples=[*shape.examples(), lone])
    assert shape.served(run.policy, {"question": signed(902).text})[-2].text == "refund@plant-shop.org"
    assert not re.search("garden-mail|Who placed", saved(run.policy))


@pytest.mark.parametrize("change", ["prompt", "examples"])
def test_a_policy_that_shows_no_examples_stores_none(change):
    shape = Shape(
        lambda llm: prompt("{question}", "Give wish, sender and note.") | llm | JsonOutputParser(),
        signed,
        lambda n, *_: json.dumps({"wish": wish_of(n), "sender": address(n), "note": "Rosa asked"}),
        {"reward": lambda output, example: output["wish"] == example.answer},
    )
    assert not re.search(r"@|Rosa|order \d", saved(shape.tuned(change=change).policy))


def test_a_stand_in_does_not_hide_that_an_example_is_a_near_copy_of_the_question():
    def twins(order):
        asked = f"Write to {address(order)} about order {order}"
        return [Example(question=asked + end, answer=wish_of(order)) for end in ("", " please")]

    TEXT.tuned(model := TEXT.model(), [each for order in range(100, 120) for each in twins(order)])
    shown = [orders_in(messages) for messages, _ in model.calls if len(orders_in(messages)) > 1]
    assert shown
    assert all(order not in others for *others, order in shown)


def test_a_private_key_of_an_object_gets_its_stand_in_too():
    results = dict.fromkeys(AGENT.options["tool_results"], lambda order: {address(order): "told"})
    shape = Shape(AGENT.program, AGENT.example, AGENT.say, {"tool_results": results})
    policy = shape.tuned().policy.with_examples(
        [Example(question=f"Tell {address(5)}", tool_calls=[{"name": "track", "args": {address(5): 1}}])]
    )
    assert "garden-mail" not in saved(policy)


def test_a_number_that_a_function_takes_out_of_the_question_is_not_left_in_a_call():
    def without_large_orders(text):
        return re.sub(r"order [5-8]\d\d", "order 0", text)

    text = saved(SHAPES["parallel calls"].tuned(redact=without_large_orders).policy)
    assert re.search(r'"order": [1-4]\d\d', text)
    assert not re.search(r'"order": [5-8]\d\d', text)


def test_a_variables_name_tells_what_it_holds_and_one_that_all_share_is_not_stored():
    def example(order):
        variables = {"account_number": f"55512{order}", "sender": address(1)}
        return TEXT.example(order).model_copy(update={"variables": variables})

    shape = Shape(lambda llm: prompt("{account_number}\nFrom {sender}: {question}") | llm, example, TEXT.say)
    run = shape.tuned()
    assert run.report.verdict == "improved"
    assert not re.search("55512|garden-mail", saved(run.policy))
