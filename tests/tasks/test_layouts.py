"""Files as people have them: which part of a row is the question, and which the answer."""

import json

import numpy as np
import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, messages_to_dict

from langchain_adareason import Example, load_examples
from langchain_adareason.errors import UsageError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

Q, A = "Which river runs through Cairo?", "Nile"
CHAT = [{"role": "user", "content": Q}, {"role": "assistant", "content": A}]
MESSAGES = [HumanMessage(Q), AIMessage(A)]


def one(row, **options):
    [example] = load_examples([row], **options)
    return example


def rows(header, *lines):
    return [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT},
        {"messages": json.dumps(CHAT)},
        {"messages": [("human", Q), ("ai", A)]},
        {"messages": MESSAGES},
        {"messages": messages_to_dict(MESSAGES)},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": Q}]}, CHAT[1]]},
        {"conversations": [{"from": "human", "value": Q}, {"from": "gpt", "value": A}]},
        {"contents": [{"role": "user", "parts": [{"text": Q}]}, {"role": "model", "parts": [{"text": A}]}]},
        {"prompt": Q, "messages": CHAT},
        {"prompt": Q, "completion": f" {A}\n"},
        {"prompt": CHAT[:1], "completion": CHAT[1:]},
        {"input": CHAT[:1], "ideal": A},
        {"input": {"messages": CHAT[:1]}, "preferred_output": CHAT[1:], "non_preferred_output": "Seine"},
        {"messages": [CHAT[0], {"role": "assistant", "content": "Seine"}], "expected": A},
        {"inputs": {"messages": CHAT[:1]}, "outputs": {"messages": CHAT}},
        {"inputs": {"messages": [[dumpd(MESSAGES[0])]]}, "outputs": {"output": dumpd(MESSAGES[1])}},
        {"inputs": {"messages": CHAT[:1]}, "outputs": {"choices": [{"message": CHAT[1]}], "usage": {}}},
        {"inputs": {"ask": Q}, "outputs": MESSAGES[1].model_dump()},
        {"inputs": {"ask": Q}, "outputs": {"text": A}},
        {"inputs": {"question": Q, "answer": "Seine"}, "outputs": {"river": A}},
        {"inputs": {"ask": Q}, "outputs": {"river": A, "reasoning": "It flows north."}},
        {"inputs": {"ask": Q}, "outputs": {"river": "Seine"}, "reference_outputs": {"river": A}},
        {"inputs": json.dumps({"ask": Q}), "outputs": json.dumps({"river": A})},
        {"input": json.dumps({"ask": Q}), "output": json.dumps({"river": A})},
        {"input_ask": Q, "output_river": A, "category": "places"},
        {"inputs.question": Q, "outputs.answer": "Seine", "reference.answer": A},
        {"question": Q, "answer": A, "input_tokens": 9, "output_tokens": 1},
        {"ask": Q, "__expected": A, "__description": "About the Nile"},
        {"ask": Q, "__expected": f"icontains:{A}"},
        {"ask": Q, "__expected1": f"similar(0.8): {A}", "__expected2": ""},
        {"ask": Q, "river": A, "__expected": "contains: {{river}}"},
        {"ask": Q, "answer": A, "__expected": "llm-rubric: is polite"},
        {"description": "The Nile", "vars": {"ask": Q}, "assert": [{"type": "equals", "value": A}]},
        {"question": Q, "answer": "Seine", "Ground Truth": A},
        {"input": Q, "output": "Seine", "expected_output": A},
        {"user_input": Q, "response": "Seine", "reference": A},
        {"text": Q, "label": "Seine", "gold_label": A},
        {"question": Q, "answer": A, "reference": "https://example.org/rivers"},
        {"question": Q, "answer": A, "label": "geography"},
        {"question": Q, "Category": "places", "Best answer": A, "Incorrect answers": "Seine; Po"},
        {"question": Q, "answers": {"text": [A, A], "answer_start": [3, 3]}},
        {"problem": Q, "solution": "It flows north.\n#### Nile"},
    ],
)
def test_the_question_and_the_reference_are_found(row):
    example = one(row)
    assert (example.question, example.answer, example.alternatives) == (Q, A, [])


def test_the_rest_of_a_conversation_is_kept():
    earlier = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Ask away."}]
    example = one({"messages": [SystemMessage("Be brief."), *earlier, *CHAT]})
    assert example == Example(
        messages=[SystemMessage("Be brief."), *earlier, CHAT[0]],
        answer=A,
        variables={"system_prompt": "Be brief.", "history": earlier},
    )


def test_several_inputs_are_the_question_and_several_outputs_an_object():
    example = one({"inputs": {"guest": "Ida", "wish": "Two nights"}, "outputs": {"name": "Ida", "nights": 2}})
    assert (example.question, example.answer) == (
        "guest: Ida\nwish: Two nights",
        {"name": "Ida", "nights": 2},
    )


@pytest.mark.parametrize(
    ("row", "question"),
    [
        (
            {"Subject": "Hi", "Body": "It came in pieces.", "Category": "a"},
            "Subject: Hi\nBody: It came in pieces.",
        ),
        ({"Problem": "new", "Description": "It came in pieces.", "label": "a"}, "It came in pieces."),
        (
            {"input": "Bonjour", "instruction": "Translate.", "output": "a"},
            "instruction: Translate.\ninput: Bonjour",
        ),
    ],
)
def test_a_question_in_parts(row, question):
    assert one(row).question == question


TEST = {"vars": {"ask": Q}, "assert": [{"type": "contains-any", "value": [A, "Nil"]}]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tests.csv", f'ask,__expected\n{Q},"contains-any: Nile, Nil"\n'),
        ("config.yaml", f"providers:\n- id: echo\ntests:\n- {json.dumps(TEST)}\n"),
        (
            "results.json",
            json.dumps({"results": {"results": [{"testCase": TEST, "response": {"output": "Po"}}]}}),
        ),
    ],
)
def test_the_files_of_promptfoo(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    [example] = load_examples(tmp_path / name)
    assert (example.question, example.answer, example.alternatives) == (Q, A, ["Nil"])


def test_an_assertion_that_is_left_out_is_named():
    with pytest.warns(UserWarning, match="'not-contains' gives no reference"):
        assert one({"ask": Q, "__expected1": "not-contains: Po", "__expected2": A}).answer == A


@pytest.mark.parametrize(
    "columns",
    [
        {"answers": [A, "Nil"]},
        {"Accepted answers": "Nile; Nil"},
        {"answers": [{"text": A, "answer_start": 0}, {"text": "Nil", "answer_start": 0}]},
        {"answer": A, "aliases": "Nil|Nile"},
        {"answer1": A, "answer2": "Nil", "answer3": ""},
        {"Best Answer": A, "Correct Answers": "Nil; Nile"},
    ],
)
def test_several_right_answers(columns):
    assert one({"question": Q, **columns}) == Example(question=Q, answer=A, alternatives=["Nil"])


@pytest.mark.parametrize(
    "cell",
    [[A, "Nil"], np.array([A, "Nil"]), '["Nile", "Nil"]', "['Nile', 'Nil']", "['Nile' 'Nil']", "Nile | Nil"],
)
def test_a_list_as_the_answer_is_a_guess_that_an_option_settles(cell):
    row = {"question": Q, "answer": cell}
    with pytest.warns(UserWarning, match=r"'answer'.*alternatives=\[\]"):
        assert (
            one(row) == one(row, alternatives="answer") == Example(question=Q, answer=A, alternatives=["Nil"])
        )
    assert one(row, alternatives=[]).answer == (cell if isinstance(cell, str) else '["Nile", "Nil"]')


@pytest.mark.parametrize(
    ("column", "text"),
    [
        ("answer", "[0, 3]"),
        ("answer", "P(A|B)"),
        ("answer", r"\boxed{7}"),
        ("answer", "Priority: high\nCategory: billing"),
        ("answer", "It depends. The answer is that nobody has yet been able to find this out."),
        ("output", '["red", "blue"]'),
        ("expected", "contains: salt"),
    ],
)
def test_other_answers_stay_whole(column, text):
    assert one({"question": Q, column: text}) == Example(question=Q, answer=text)


@pytest.mark.parametrize(
    ("solution", "answer", "working"),
    [
        ("7*2=<<7*2=14>>14 socks\n#### 14", "14", "7*2=14 socks"),
        ("Twice 700. #### 1,400", "1,400", "Twice 700."),
        ("Half of 5 is 2.5. So the answer is 2.5.", "2.5", "Half of 5 is 2.5."),
        ("It floats.\n\n**Final answer:** yes", "yes", "It floats."),
        ("<think>Seven pairs.</think>\n14", "14", "Seven pairs."),
        ("Seven pairs. <answer>14</answer>", "14", "Seven pairs."),
        (r"Halving gives $\boxed{\frac{x}{2}}$.", r"\frac{x}{2}", r"Halving gives $\boxed{\frac{x}{2}}$."),
    ],
)
def test_a_worked_solution_is_its_answer_and_its_rationale(solution, answer, working):
    assert one({"question": Q, "answer": solution}) == Example(question=Q, answer=answer, rationale=working)


@pytest.mark.parametrize(
    ("given", "options", "letters"),
    [
        (rows("question,choice0,choice1,choice2,label", "P,x,y,z,1", "Q,x,y,z,2"), {}, "BC"),
        (rows("question,Option 1,Option 2,Option 3,answer", "P,x,y,z,1", "Q,x,y,z,2.0"), {}, "AB"),
        (rows("question,choice1,choice2,label", "P,x,y,0", "Q,x,y,1"), {}, "AB"),
        (rows("question,option_1,option_2,answer", "P,x,y,Option 2", "Q,x,y,option1"), {}, "BA"),
        (rows("question,answer_a,answer_b,answer_c,label", "P,x,y,z,3", "Q,x,y,z,1"), {}, "CA"),
        ([{"question": n, "choices": ["x", "y"], "answer": n} for n in (1, 0)], {}, "BA"),
        ([{"question": "P", "choices": ["x", "y"], "answer": 1}], {"first_choice": 1}, "A"),
        (rows("question,choice0,choice1,label", "P,1,0,0"), {"first_choice": 0}, "A"),
        ([{"question": "P", "choices": ["2", "3", "4"], "answer": "2"}], {}, "2"),
    ],
)
def test_numbered_choices(given, options, letters):
    examples = load_examples(given, **options)
    assert "".join(example.answer for example in examples) == letters
    assert all(example.choices for example in examples)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": Q, "answer": "Seine", "reference": A}, r"\['answer', 'reference'\].*answer="),
        ({"question": Q, "answer": A, "label": "correct"}, r"\['answer', 'label'\].*answer="),
        ({"question": Q, "answer": A, "expected_intent": "ask"}, r"\['expected_intent', 'answer'\]"),
        ({"question": Q, "output": "Seine", "passed": False}, "'passed' marks some of 'output' as wrong"),
        ({"messages": CHAT, "category": "places"}, r"\['messages', 'category'\].*answer="),
        ({"messages": CHAT[:1]}, "no answer column"),
        ({"body": Q, "description": Q, "label": A}, r"\['body', 'description'\].*question="),
        ({"text": Q, "labels": ["water", "egypt"]}, r"alternatives='labels'.*alternatives=\[\]"),
        ({"question": Q, "choices": ["x", "y", "z"], "answer": 1}, "'answer'.*first_choice=0"),
        ({"question": Q, "choice0": "1", "choice1": "0", "label": 0}, "'label'.*first_choice=0"),
        ({"question": Q, "choices": ["x", "y", "z"], "answer": ["A", "B"]}, "several choices"),
        ({"question": Q, "alternatives": [A, "Po"], "answer": A}, "choices= or alternatives="),
        ({"ask": Q, "__expected": "javascript: output.length < 9"}, r"\(javascript\) in column '__expected'"),
        ({"ask": Q, "__expected": "not-equals: Seine"}, "no reference"),
        ({"ask": Q, "__expected": "contains-all: Nile, Egypt"}, "'__expected' that are not one answer"),
    ],
)
def test_an_ambiguous_row_names_its_columns_and_the_option(row, message):
    with pytest.raises(UsageError, match=message):
        one(row)
