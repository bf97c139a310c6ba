"""Which examples a tuned policy shows, and when it hints at the answer."""

import json
import re
from itertools import permutations

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason import AdaReasoner, Budget, Example, Policy
from tests.support.helpdesk import (
    QUEUES,
    accuracy,
    desk,
    question_in,
    router,
    shown_in,
    tickets,
    tuned,
    usual_queue,
)
from tests.support.world import FunctionModel, WordEmbeddings

SHORT = {"budget": Budget(calls=120), "change": "examples"}


def hinted_in(messages):
    return "".join(re.findall(r"the answer is likely (.*?)\.", messages[-1].text))


def suggestible(say=str):
    """It overrules its examples, and takes a hint."""
    return FunctionModel(reply=lambda messages, _: say(hinted_in(messages) or "unsure"))


def request_for(policy, question):
    model = FunctionModel(reply=lambda *_: "{}")
    router(AdaReasoner(model=model, policy=policy)).invoke({"question": question})
    return model.calls[0][0]


@pytest.fixture(scope="module")
def hinting():
    """Some tickets are about two things, and their neighbours mislead."""
    examples = tickets(50)
    for number, (one, other) in enumerate(permutations(list(QUEUES)[:4], 2)):
        words = " ".join(QUEUES[other][number % 3 :][:2] + QUEUES[one][number % 4 :][:1])
        examples.append(Example(question=f"Ticket {500 + number} {words} hello soon", answer=one))
    return tuned(suggestible(), examples, **SHORT)


def test_a_model_that_overrules_its_examples_is_told_what_they_suggest(hinting, tmp_path):
    assert hinting.report.verdict == "improved"
    assert "It now sends 8 nearest examples (or 2 and a hint)" in str(hinting.report)
    hinting.policy.save(tmp_path)
    policy = Policy.load(tmp_path, embeddings=WordEmbeddings())
    assert accuracy(router(AdaReasoner(model=suggestible(), policy=policy)), tickets(50, 1000)) > 0.7


def test_the_report_says_how_many_questions_get_a_hint(hinting):
    [site] = hinting.policy.sites
    hints = [hinted_in(request_for(hinting.policy, each.question)) for each in site.pool.examples]
    share = sum(map(bool, hints)) / len(hints)
    assert 0.25 < share < 1
    [said] = re.findall(r"About (\d+)% of questions like yours get one.", str(hinting.report))
    # A stored question gets none against its own label, which a new one could.
    assert 0 <= int(said) / 100 - round(share, 2) < 0.05


def test_no_hint_contradicts_the_questions_own_example(hinting):
    [site] = hinting.policy.sites
    for each in site.pool.examples:
        assert hinted_in(request_for(hinting.policy, each.question)) in {"", each.label}


@pytest.mark.parametrize(
    "denial",
    [
        "Not about {}",
        "I don't need a {}, just help me",
        "My {} is fine. Something else broke",
        "Forget the {}",
        "Anything except {}",
    ],
)
def test_no_hint_names_a_label_that_the_question_denies(hinting, denial):
    topic = "rental weekend deposit tour booking"
    assert hinted_in(request_for(hinting.policy, f"Ticket 9 {topic} {topic} {topic}")) == "hire"
    assert not hinted_in(
        request_for(hinting.policy, "Ticket 9. " + denial.format(f"{topic} {topic} {topic}"))
    )


@pytest.mark.parametrize(
    ("words", "hint", "shown"),
    [
        pytest.param("rental weekend deposit tour booking", "hire", 2, id="plain"),
        pytest.param("chain brake parcel courier hello soon", "", 8, id="two things"),
        pytest.param(
            "do you sell any gift vouchers for a rental tour or weekend away", "", 8, id="unlike all"
        ),
    ],
)
def test_only_a_question_whose_neighbours_agree_gets_a_hint_and_fewer_examples(hinting, words, hint, shown):
    request = request_for(hinting.policy, f"Ticket 9000 {words}")
    assert (hinted_in(request), len(shown_in(request))) == (hint, shown)


@pytest.mark.parametrize(
    "asked", ["9000 rental weekend deposit tour booking", "9001 rental weekend deposit tour"]
)
def test_no_hint_argues_against_a_correction(hinting, asked):
    correction = Example(question="Ticket 9000 rental weekend deposit tour booking", answer="billing")
    request = request_for(hinting.policy.with_examples([correction]), f"Ticket {asked}")
    assert (request[-2].text, hinted_in(request)) == ("billing", "billing")
    assert shown_in(request).count(correction.text) == 1


def test_a_hint_never_comes_from_the_question_that_is_scored():
    examples = tickets(40)
    examples[0] = examples[0].model_copy(update={"answer": "legal"})
    tuned(model := suggestible(), examples, **SHORT)
    hints = [hinted_in(messages) for messages, _ in model.calls if question_in(messages) == examples[0].text]
    assert any(hints)
    assert "legal" not in hints


def test_a_label_inside_an_object_is_hinted_without_asking_for_it_alone():
    examples = [each.model_copy(update={"answer": {"queue": each.answer}}) for each in tickets(40)]
    run = tuned(suggestible(lambda queue: json.dumps({"queue": queue})), examples, **SHORT)
    assert run.report.verdict == "improved"
    assert request_for(run.policy, tickets(1, 1000)[0].text)[-1].text.endswith("is likely repairs.")


@pytest.mark.slow
def test_neighbours_that_know_no_more_than_the_model_open_with_no_hint():
    report = tuned(desk(alone=0.97), tickets(40), **SHORT).report
    assert report.changes[0].description == "8 nearest examples"


def test_a_hint_that_misleads_gives_way_to_plain_examples():
    def reply(messages, _):
        return (
            usual_queue(question_in(messages)) if shown_in(messages) and not hinted_in(messages) else "hire"
        )

    run = tuned(model := FunctionModel(reply=reply), change="examples")
    assert accuracy(router(AdaReasoner(model=model, policy=run.policy)), tickets(20, 1000)) == 1


def test_changes_wait_for_enough_wrong_answers_to_tell_them_apart():
    def reply(messages, _):
        question = question_in(messages)
        is_right = int(question.split()[1]) % 12 > (0 if shown_in(messages) else 1)
        return usual_queue(question) if is_right else "unsure"

    changes = tuned(FunctionModel(reply=reply), change="examples").report.changes
    assert len({each.description for each in changes}) > 3
    assert min(each.examples for each in changes) >= 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "say"), [("human", str), ("system", str), ("human", '{{"by": "{}"}}'.format)]
)
def test_a_neighbour_from_the_same_passage_is_not_taken_for_a_gain(place, say):
    """The model is right only after an example that gives its answer away, as none does for a new passage."""

    def program(llm):
        human, system = "Question: {question}", "{context}"
        turns = (
            [("human", f"{system}\n\n{human}")]
            if place == "human"
            else [("system", system), ("human", human)]
        )
        return ChatPromptTemplate(turns) | llm | StrOutputParser()

    def reply(messages, _):
        town = re.findall(r"(\w+)\.$", messages[-1].text)[0] + "ford"
        is_given = any(message.type == "ai" and town in message.text for message in messages)
        return say((f"{town} bridge" if "leads" in messages[-1].text else town) if is_given else "by boat")

    towns = [first + second for first in ("ash", "elm", "oak", "fir", "yew") for second in "abcdefgh"]
    examples = [
        Example(
            question=asking.format(town),
            answer=say(f"{town}ford {way}".strip()),
            variables={"context": f"The way into {town} is by {town}ford bridge, or by boat."},
        )
        for town in towns
        for way, asking in (
            ("", "How is {0} reached? {0}, {0}, {0}."),
            ("bridge", "What leads to {0}? {0}, {0}, {0}."),
        )
    ]
    report = tuned(FunctionModel(reply=reply), examples, program=program, change="examples").report
    assert not any("nearest" in each.description for each in report.changes)
    assert report.after.accuracy.value < 0.3


def test_a_correction_that_is_nearest_but_far_is_shown_among_the_others_without_a_hint(hinting):
    correction = Example(question="Ticket 9000 wholesale prices for a cafe", answer="billing")
    request = request_for(
        hinting.policy.with_examples([correction]), "Ticket 9001 wholesale prices for gift vouchers to buy"
    )
    assert (request[-2].text, hinted_in(request), len(shown_in(request))) == ("billing", "", 9)


@pytest.mark.parametrize(
    ("context", "is_hinted"),
    [("This one belongs to {}.", False), (f"The queues open today are {', '.join(QUEUES)}.", True)],
)
def test_a_repeating_answer_is_no_label_where_the_context_gives_it(context, is_hinted):
    def program(llm):
        return ChatPromptTemplate([("human", "{context}\n\nMessage: {question}")]) | llm | StrOutputParser()

    examples = [
        each.model_copy(update={"variables": {"context": f"{context.format(each.answer)[:-1]} ({each.id})."}})
        for each in tickets(40)
    ]
    model = FunctionModel(reply=lambda messages, _: hinted_in(messages) or "hire")
    tuned(model, examples, program=program, **SHORT)
    assert any(hinted_in(messages) for messages, _ in model.calls) == is_hinted
