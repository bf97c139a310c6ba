import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_adareason import Example
from langchain_adareason.tasks.forms import AnswerForm, choice_form, infer_forms, read_any

NUMBER = AnswerForm(kind="number")
YES_NO = AnswerForm(kind="yes_no")
TEXT = AnswerForm(kind="text")
CHOICE = AnswerForm(kind="choice", options=("a cat", "Vitamin A", "ice", "ice cream", "both (A) and (B)"))
LABEL = AnswerForm(kind="label", options=("billing", "billing_dispute", "refund", "007", "7", "C", "C++"))
FORMS = [NUMBER, YES_NO, TEXT, CHOICE, LABEL]

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("14", "14"),
        ("0", "0"),
        ("3 + 4 = 7\nAnswer: 7", "7"),
        ("**Final Answer:** $1,200.50", "1200.5"),
        ("## Answer\n\n42", "42"),
        ("Answer: 1,00,000", "100000"),
        ("The answer is -$5.", "-5"),
        ("Answer: −3 °C", "-3"),
        ("Answer: 25%", "25"),
        ("Answer: 12km", "12"),
        ("Answer: 1.5 million", "1500000"),
        ("Answer: 2e-3", "0.002"),
        ("Answer: five", "5"),
        (r"So $\boxed{\frac{3}{4}}$ of it, out of 8.", "0.75"),
        (r"\boxed{-\dfrac{1}{2}}", "-0.5"),
        (r"\boxed{1{,}000 \text{ eggs}}", "1000"),
        ("Answer: 1 1/2 cups", "1.5"),
        ("Answer: 2½", "2.5"),
        ("<answer>9</answer> after 3 tries", "9"),
        ("Answer: 58 - 35 = 23", "23"),
        ("Answer: 23 (58 - 35)", "23"),
        ("Answer: He has 17 left after eating 2.", "17"),
        ("Answer: 4, not 5", "4"),
        ("Answer: 4\nWait, the answer is 6.", "6"),
        ("Answer: 4\nThe answer is right because 2 + 3 - 1 is.", "4"),
        ("Answer: 8\nAnswer: <your answer>", "8"),
        ("<think>Answer: 1</think>2", "2"),
        ("Answer: 1</think>2", "2"),
        ("He had 9 and ate 2.\nSo 7 are left.", "7"),
        ("12\n\nI added 5 and 7.", "12"),
        ("The sum of 2 and 3 is 5.", "5"),
        ("Answer: 2 or 3 is 5.", None),
        ("<think>Answer: 1", None),
        ("Answer: <your answer>", None),
        ("Answer: 4 or 5", None),
        ("Answer: 4-5", None),
        ("Answer: between 4 and 5", None),
        ("The answer is not 4.", None),
        ("Answer: 4\nFinal answer: I do not know", None),
        ("Answer: 2^10", None),
        (r"Answer: 2\pi", None),
        ("Answer: 1/0", None),
        ("Answer: 1,5", None),
        ("He had 9.\nThen he ate 2 of the", None),
        ("1. Add them.\n2.", None),
        ("", None),
    ],
)
def test_reads_a_number(reply, expected):
    assert NUMBER.read(reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("b", "B"),
        ("Answer: A", "A"),
        ("**Answer: (C)**", "C"),
        (r"\boxed{\text{D}}", "D"),
        ("B. Vitamin A\n\nIt is in carrots.", "B"),
        ("The correct option is C because A is wrong.", "C"),
        ("Answer: Vitamin A", "B"),
        ("Answer: ice cream", "D"),
        ("Answer: A block of ice", "C"),
        ("Answer: (E) both (A) and (B)", "E"),
        ("The answer is not (A) but (C).", "C"),
        ("(A) a cat\n(B) Vitamin A\n(C) ice\n\nAnswer: (C)", "C"),
        ("I would pick (C) ice. It is cold.", "C"),
        ("A good question. It is hard to say.", None),
        ("Answer: A or B", None),
        ("Answer: (A), (C)", None),
        ("Answer: (C) ice or a cat", None),
        ("Answer: F", None),
        ("Answer: a slice", None),
        ("(A) a cat.\n(B) Vitamin A.\n(C) ice.", None),
    ],
)
def test_reads_a_choice(reply, expected):
    assert CHOICE.read(reply) == expected


def test_reads_a_numeric_choice_by_its_value():
    form = AnswerForm(kind="choice", options=(r"\frac{3}{8}", "4", "-4", "14"))
    replies = ["0.375", "14", "-4", "4.0", "44", "4 or 14"]
    assert [form.read(f"Answer: {reply}") for reply in replies] == ["A", "D", "C", "B", None, None]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Yes, there is no doubt.", "yes"),
        ("No. It sinks.", "no"),
        ("No it does not", "no"),
        ("**TRUE**", "yes"),
        ("It sinks, so the statement is false.", "no"),
        ("That is not true.", "no"),
        ("Yes, at first sight.\nAnswer: No", "no"),
        ("Does it float?\nYes, it does.", "yes"),
        ("No one knows.", None),
        ("Answer: yes or no", None),
        ("Yes and no.", None),
        ("Her eyes are on the piano.", None),
    ],
)
def test_reads_yes_or_no(reply, expected):
    assert YES_NO.read(reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Billing", "billing"),
        ("billing dispute", "billing_dispute"),
        ("`billing_dispute`", "billing_dispute"),
        ("This is a billing issue.", "billing"),
        ("Not a refund.\nCategory: Billing-Dispute", "billing_dispute"),
        ("refund\n\nThe billing was wrong.", "refund"),
        ("Answer: 007", "007"),
        ("7", "7"),
        ("c++", "C++"),
        ("billing_address", None),
        ("billing address", None),
        ("billing or refund", None),
        ("billing\nrefund", None),
        ("This appears to be billing. The user was charged twice.", "billing"),
        ("This is billing. It may also be a refund, as they were charged. Hard to say.", None),
        ("Let me see if this is billing. The user was charged twice.", None),
        ("It is not a refund.", None),
    ],
)
def test_reads_a_label_whole(reply, expected):
    assert LABEL.read(reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("The Beatles.", "beatles"),
        ("Let me see.\nAnswer: **St. Louis**. It has the arch.", "st louis"),
        ('The answer is "Zürich".', "zürich"),
        ("Answer: 東京。", "東 京"),
        ("Answer: <your answer>", None),
    ],
)
def test_reads_a_short_text(reply, expected):
    assert TEXT.read(reply) == expected


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (
            ["1,200", "Answer: $1200.00", r"\boxed{1200}", "First add.\nSo he has 1200 coins in all now."],
            "1200",
        ),
        (["B", "Answer: (B) a dog", "B. a dog"], "B"),
        (["Yes, it does.", "Answer: true"], "yes"),
        (["Paris", "It is in France.\nAnswer: paris."], "paris"),
        (["", "<think>5"], None),
    ],
)
def test_replies_of_unknown_form_agree(replies, expected):
    assert {read_any(reply) for reply in replies} == {expected}


def test_descriptions():
    forms = [NUMBER, CHOICE, YES_NO, AnswerForm(kind="label", options=("a", "b")), TEXT]
    assert [form.description for form in forms] == [
        "a number",
        "the letter of one choice",
        "yes or no",
        "one of: a, b",
        "a few words",
    ]


@pytest.mark.parametrize(
    "question",
    [
        "Which?\n(A) red\n(B) dark blue\n\nThink first.",
        "Which? (a) red, (b) dark blue",
        "Which?\r\nA. red\r\nB. dark blue",
        "Earlier: (A) x (B) y (C) z\nWhich? A) red B) dark blue\nSay (A) or (B).",
    ],
)
def test_finds_choices_in_a_question(question):
    assert choice_form(question) == AnswerForm(kind="choice", options=("red", "dark blue"))


@pytest.mark.parametrize(
    "question", ["Is f(A) above f(B)?", "What is (A) here?", "A. Lincoln was born when?"]
)
def test_other_letters_are_no_choices(question):
    assert choice_form(question) is None


def forms_of(*answers):
    return infer_forms([Example(question=f"Question {i}", answer=a) for i, a in enumerate(answers)])


def test_a_set_mixes_kinds():
    examples = [
        Example(question="Sum?", answer="$1,200"),
        Example(question="Floats?", answer="False"),
        Example(question="Capital?", answer="Paris"),
        Example(question="Which?", answer="x", choices=["x", "y"]),
        Example(question="Which? (A) x (B) y", answer="B"),
        Example(question="(a) Add 1 and 2. (b) Double it.", answer="6"),
    ]
    kinds = [form.kind for form in infer_forms(examples)]
    assert kinds == ["number", "yes_no", "text", "choice", "choice", "number"]


def test_repeated_answers_are_labels():
    labels = [f"team_{letter}" for letter in "abcdefghijkl"]
    forms = forms_of(*labels[:11] * 9, labels[11], "42")
    assert set(forms[:100]) == {AnswerForm(kind="label", options=tuple(labels))}
    assert forms[100] == NUMBER


def test_what_is_and_is_not_a_label_set():
    assert forms_of(*["yes", "no", "maybe"] * 2)[0].options == ("maybe", "no", "yes")
    assert forms_of(*["007", "7", "12"] * 2)[1].options == ("007", "12", "7")
    assert set(forms_of("Paris", "Paris", "Rome", "Oslo", "Bern")) == {TEXT}


@seeded
@given(
    st.integers(-(10**15), 10**15), st.sampled_from(["{}", "Answer: {:,}", r"\boxed{{{}}}", "It is **{}**."])
)
def test_any_integer_is_read_exactly(number, template):
    assert NUMBER.read(template.format(number)) == str(number)


@seeded
@given(st.text(st.characters(exclude_characters="<"), max_size=80))
def test_the_last_answer_line_decides(reasoning):
    for form, answer in zip(FORMS, ["12", "no", "oslo", "D", "refund"], strict=True):
        assert form.read(f"{reasoning}\n\nAnswer: {answer}") == answer


FRAGMENTS = [
    "Answer:",
    r"\boxed{",
    "}",
    "(A)",
    "B.",
    " or ",
    "<think>",
    "yes",
    "ice",
    "e9",
    *"0123/.,-=%*\n ½٣İ",
]


@seeded
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=25).map("".join))
def test_any_reply_gives_an_answer_of_the_form_or_none(reply):
    assert CHOICE.read(reply) in {None, *"ABCDE"}
    assert LABEL.read(reply) in {None, *LABEL.options}
    assert YES_NO.read(reply) in {None, "yes", "no"}
    assert "" not in {NUMBER.read(reply), TEXT.read(reply), read_any(reply)}


@pytest.mark.parametrize("unit", ["9", " ", "*", r"\boxed{", "Answer: ", "the answer to ", "<think></think>"])
def test_a_megabyte_of_noise_is_read(unit):
    noise = unit * (2**20 // len(unit))
    assert NUMBER.read(f"x{noise}\nAnswer: 7") == "7"
