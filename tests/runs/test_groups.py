"""Examples that give each other away are never split, nor shown to each other, and count as one."""

import random
import re

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda

from langchain_adareason import Budget, Example, evaluate, load_examples, optimize_prompt, train_policy, tune
from langchain_adareason.errors import UsageError
from langchain_adareason.runs.statistics import paired_gain
from langchain_adareason.tasks.groups import grouped
from tests.support.helpdesk import QUEUES, desk, question_in, shown_in, tickets, tuned
from tests.support.world import FunctionModel, WordEmbeddings

LABELS = list(QUEUES)
WORDS = [a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in ("ln", "rk", "mp", "st")]


def incidents(how, count=20, each=4):
    """Ticket 17 is a report of incident 4, whose label cannot be told from its words."""
    draw, rows = random.Random(0), []
    for incident in range(count):
        core, passage = draw.sample(WORDS, 9), " ".join(draw.sample(WORDS, 12))
        for number in range(each * incident, each * (incident + 1)):
            words = [*core, draw.choice(["please", "today"])] if how == "copies" else draw.sample(WORDS, 6)
            fields = {
                "context": {"variables": {"notes": passage}},
                "column": {"variables": {"Group": f"g{incident}"}},
                "named": {"group": f"g{incident}"},
            }
            question = f"Ticket {number} {' '.join(words)}"
            rows.append(Example(question=question, answer=LABELS[incident % 5], **fields.get(how, {})))
    return rows


def incident_of(text):
    return int(text.split()[1]) // 4


def copycat():
    """Right only where it is shown a report of the same incident."""

    def reply(messages, _):
        if "Ticket" not in messages[-1].text or "Case 1" in messages[-1].text:
            return "?"
        own = incident_of(question_in(messages))
        return "Answer: " + LABELS[(own + (own not in map(incident_of, shown_in(messages)))) % 5]

    return FunctionModel(reply=reply)


def asking(llm):
    return ChatPromptTemplate([("system", "Route it."), ("human", "{question}")]) | llm


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model is not sent")
@pytest.mark.parametrize("how", ["copies", "context", "column", "named"])
def test_no_gain_comes_from_showing_an_example_its_own_group(how):
    report = tuned(copycat(), incidents(how), change="examples", budget=Budget(calls=200)).report
    assert (report.gain.value, report.is_withheld, "80 examples are in 20 groups" in str(report)) == (
        0,
        True,
        True,
    )


def test_without_groups_the_same_model_seems_to_gain():
    assert (
        tuned(copycat(), incidents("apart"), change="examples", budget=Budget(calls=200)).report.gain.value
        > 0
    )


def test_training_shows_no_worked_example_of_the_questions_own_group():
    model, given = copycat(), {"embeddings": WordEmbeddings(), "budget": Budget(calls=120)}
    report = train_policy(model, incidents("copies"), space="extended", **given).report
    assert any(shown_in(messages) for messages, _ in model.calls)
    assert report.after.accuracy.value == 0


@pytest.mark.slow
def test_a_rule_is_never_judged_on_the_group_that_it_was_written_for():
    def reply(messages, _):
        if cases := re.findall(r"Input: (Ticket \d+)", messages[-1].text):
            return "Rule: Mind the incidents " + " ".join("x" * (1 + incident_of(each)) for each in cases)
        own = int(question_in(messages).split()[1]) // 7
        return LABELS[(own + ("x" * (1 + own) not in messages[0].text.split())) % 5]

    def incident_of(text):
        return int(text.split()[1]) // 7

    report = tune(
        FunctionModel(reply=reply),
        incidents("named", count=14, each=7),
        program=asking,
        change="prompt",
        embeddings=WordEmbeddings(),
    ).report
    assert any(each.is_kept and "incidents" in each.description for each in report.changes)
    assert report.after.accuracy.value == 0


def test_adv_cot_holds_out_whole_groups():
    report = optimize_prompt(copycat(), incidents("named", each=5), budget=Budget(calls=330), rounds=1).report
    groups = [pair.group for pair in report.pairs]
    assert {groups.count(each) for each in groups} == {5}


@pytest.mark.filterwarnings("ignore:The model is not sent")
def test_templated_questions_and_a_context_that_all_share_are_no_groups():
    context = {"variables": {"context": "The shop sells, mends and hires out bicycles of every kind."}}
    examples = [each.model_copy(update=context) for each in tickets(60)]
    assert {pair.group for pair in tuned(desk(), examples, budget=Budget(calls=60)).report.pairs} == {None}


def test_the_preamble_of_one_kind_of_puzzle_makes_no_group():
    preambles = [" ".join(WORDS[25 * kind : 25 * (kind + 1)]) for kind in range(5)]
    examples = [Example(question=f"{preambles[n % 5]}\nTicket {n}", answer=str(n)) for n in range(40)]
    assert {pair.group for pair in tuned(desk(), examples, budget=Budget(calls=40)).report.pairs} == {None}


def test_a_question_that_several_documents_share_leaves_each_its_group():
    def example(n):
        question = "Who wrote all of this?" if n in (0, 10, 20) else " ".join(WORDS[2 * n : 2 * n + 2])
        return Example(question=question, answer="hire", variables={"context": f"Document {n // 10}"})

    assert len({each.group for each in grouped([*map(example, range(100))])} - {None}) == 10


@pytest.mark.parametrize("form", ["{passage} {own}?", "{own}? {passage}", "{passage}\nQuestion: {own}"])
def test_a_passage_inside_the_question_makes_a_group(form):
    passages = [
        ". ".join(" ".join(WORDS[24 * n + s : 24 * n + s + 8]) for s in (0, 8, 16)) + "." for n in range(10)
    ]
    texts = (form.format(passage=passages[n // 5], own=f"What of {n}") for n in range(50))
    found = grouped([Example(question=text, answer=str(n)) for n, text in enumerate(texts)])
    assert len({each.group for each in found} - {None}) == 10


def test_a_test_examples_group_is_not_learned_from():
    examples, model = incidents("named"), copycat()
    report = tuned(model, examples[1::2], test_examples=examples[:40:2], budget=Budget(calls=100)).report
    assert "20 examples are in a test example's group, and left out." in report.notes
    assert min(incident_of(each) for messages, _ in model.calls for each in shown_in(messages)) == 10
    with pytest.raises(UsageError, match="group is also in `test_examples`"):
        tuned(model, examples[1::2], test_examples=examples[::2])


def test_two_lucky_groups_prove_nothing():
    def lucky(given):
        own = int(given.split()[1]) // 8
        return LABELS[(own + (own > 1)) % 5]

    methods = {"never": RunnableLambda(lambda _: "none"), "lucky": RunnableLambda(lucky)}
    verdicts = [
        evaluate(methods, incidents(how, 10, 8), inputs=lambda each: each.text).comparisons["lucky"].verdict
        for how in ("apart", "copies")
    ]
    assert verdicts == ["improved", "no_evidence"]


def test_the_interval_holds_where_whole_groups_share_their_luck():
    draw, groups = random.Random(0), [str(row // 5) for row in range(100)]
    runs = ([each for _ in range(20) for each in [draw.choice([-1, 0, 0, 1])] * 5] for _ in range(400))
    wrong = [(paired_gain(each).low > 0, paired_gain(each, groups=groups).low > 0) for each in runs]
    assert sum(plain for plain, _ in wrong) > 60
    assert 4 < sum(by_group for _, by_group in wrong) <= 24


def test_a_group_is_loaded_from_a_named_column_and_from_a_dump():
    [example] = load_examples([{"question": "Why?", "answer": "So.", "case": 12}], group="case")
    assert (example.group, example.variables) == ("12", {"case": 12})
    [again] = load_examples([example.model_dump(exclude={"source"})])
    assert (again.group, again.variables) == ("12", {"case": 12})


@pytest.mark.slow
def test_other_groups_make_another_run(tmp_path):
    given = {"run_dir": tmp_path, "change": "examples", "budget": Budget(calls=200)}
    gains = [tuned(copycat(), incidents(how), **given).report.gain.value for how in ("apart", "named")]
    assert gains[0] > gains[1] == 0
