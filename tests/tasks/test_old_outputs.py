"""What a model once said is no reference, whichever tool exported it."""

import csv
import json
from uuid import uuid4

import pytest
from langsmith.schemas import Run

from langchain_adareason import load_examples
from langchain_adareason.errors import UsageError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GOOD, BAD = ("Which river runs through Cairo?", "Nile"), ("Which river runs through Rome?", "Seine")


def pairs(source, **options):
    return [(each.question, each.answer) for each in load_examples(source, **options)]


def run(pair, **fields):
    sides = {"inputs": {"ask": pair[0]}, "outputs": {"output": pair[1]}}
    return Run(id=uuid4(), trace_id=uuid4(), name="n", run_type="chain", start_time=0, **sides | fields)


def rated(pair, score, key="user_score", **fields):
    return run(pair, feedback_stats={key: {"n": 1, "avg": score}}, **fields)


def chat(pair, **marks):
    return {"messages": [("user", pair[0]), {"role": "assistant", "content": pair[1], **marks}]}


def flat(pair, answer="response", **others):
    return {"prompt": pair[0], answer: pair[1], **others}


def record(pair, **others):
    return {"inputs": {"ask": pair[0]}, "outputs": {"response": "Seine"}, **others}


EXPECTED = record(GOOD, expectations={"expected_response": "Nile", "guidelines": ["Be brief."]})


@pytest.mark.parametrize(
    ("good", "bad", "options", "reason"),
    [
        (EXPECTED, record(BAD), {}, "without a reference"),
        (EXPECTED, record(BAD, expectations={}), {"answer": "expected_response"}, "without a reference"),
        (EXPECTED, record(BAD, expectations={"expected_facts": ["a", "b"]}), {}, "without a reference"),
        (record(GOOD, ground_truth="Nile"), record(BAD, ground_truth=None), {}, "without a reference"),
        (record(GOOD, reference_outputs={"response": "Nile"}), record(BAD), {}, "without a reference"),
        (rated(GOOD, 1), rated(BAD, 0), {}, "whose output was rated down"),
        (rated(GOOD, 5), rated(BAD, 1), {}, "whose output was rated down"),
        (rated(GOOD, 1).model_dump(), rated(BAD, 0.5).model_dump(), {}, "whose output was rated down"),
        (run(GOOD), rated(BAD, 0, "accuracy"), {"answer": "output"}, "whose output was rated down"),
        (
            run(GOOD),
            run(BAD, feedback_stats={"thumbs": {"avg": None, "values": {"down": 1}}}),
            {"answer": "output"},
            "whose output was rated down",
        ),
        (rated(GOOD, 1), rated(BAD, 1, "hallucination"), {}, "with a model's output that nobody approved"),
        (rated(GOOD, 1), rated(BAD, 1, error="Timeout"), {}, "whose run failed"),
        (run(GOOD), run(BAD, error="Timeout", outputs=None), {"answer": "output"}, "whose run failed"),
        (chat(GOOD, weight=1), chat(BAD, weight=0), {}, "whose reply has weight 0"),
        (chat(GOOD) | {"kto_tag": True}, chat(BAD) | {"kto_tag": False}, {}, "marked as bad"),
        (flat(GOOD, "completion", label=True), flat(BAD, "completion", label=False), {}, "marked as bad"),
        (flat(GOOD, "answer", thumbs="up"), flat(BAD, "answer", thumbs="down"), {}, "marked as bad"),
        (flat(GOOD, passed="1"), flat(BAD, passed="0"), {"answer": "response"}, "marked as bad"),
    ],
)
def test_a_row_whose_answer_is_an_old_output_is_left_out_and_counted(good, bad, options, reason):
    with pytest.warns(UserWarning, match=rf"left out 1 row {reason}.*\(item 1\)"):
        assert pairs([bad, good], **options) == [GOOD]


@pytest.mark.parametrize(
    "row",
    [
        run(BAD),
        rated(BAD, 0),
        chat(BAD, weight=0),
        record(BAD, expectations=None),
        record(BAD, dataset_record_id="dr-1"),
        {"inputs": {"ask": BAD[0]}, "outputs": "Seine"},
        {"inputs.ask": BAD[0], "outputs.river": "Seine", "run_type": "chain"},
        flat(BAD, feedback_stats='{"correctness": {"avg": 0}}'),
    ],
)
def test_old_outputs_alone_are_refused_but_give_questions(row):
    with pytest.raises(UsageError, match="no row has a right answer: it holds 1 row"):
        load_examples([row])
    assert [each.question for each in load_examples([row], answer=[])] == [BAD[0]]


@pytest.mark.parametrize(
    "row",
    [
        EXPECTED,
        {name: json.dumps(value) for name, value in EXPECTED.items()},
        {"inputs": GOOD[0], "outputs": "Seine", "expectations": {"expected_response": "Nile"}},
        record(GOOD, expectations={"river": "Nile", "expected_facts": ["It is long."]}, error="Timeout"),
        {"inputs.ask": GOOD[0], "outputs.river": "Seine", "expectations.river": "Nile"},
        flat(GOOD, "chosen", rejected="Seine"),
        flat(GOOD, "answer", output="Seine", thumbs="down"),
        chat((GOOD[0], "Seine"), weight=0) | {"ideal": "Nile"},
    ],
)
def test_the_reference_beside_an_old_output_is_read(row):
    assert pairs([row]) == [GOOD]
    assert "Seine" not in str(load_examples([row])[0].source["outputs"])


def test_an_earlier_turn_of_weight_0_is_only_history():
    [example] = load_examples([{"messages": chat(BAD, weight=0)["messages"] + chat(GOOD)["messages"]}])
    assert ([each.text for each in example.history], example.answer) == (list(BAD), "Nile")


def test_a_label_can_still_be_the_answer():
    assert pairs([flat(BAD, "completion", label=False)], answer="label") == [(BAD[0], "false")]


def annotation(*choices, **marks):
    result = {"from_name": "topic", "to_name": "text", "type": "choices", "value": {"choices": list(choices)}}
    return {"completed_by": 1, "was_cancelled": False, "result": [result], **marks}


def comment(text):
    return {"from_name": "comment", "type": "textarea", "value": {"text": [text]}}


def task(*annotations, text="It is late"):
    return {
        "id": 7,
        "data": {"text": text},
        "annotations": list(annotations),
        "predictions": [annotation("spam")],
    }


@pytest.mark.parametrize(
    "annotations",
    [
        [annotation("delivery")],
        [{"result": [*annotation("delivery")["result"], comment(text)]} for text in ("Clear", "A hard one")],
        [annotation("billing", was_cancelled=True), annotation("delivery"), {"result": []}],
        [annotation("billing"), annotation("delivery"), annotation("delivery")],
        [annotation("billing"), annotation("billing"), annotation("delivery", ground_truth=True)],
    ],
)
def test_label_studios_annotations_give_one_row(annotations):
    [example] = load_examples([task(*annotations)])
    assert (example.question, example.answer, example.id) == ("It is late", "delivery", "7")
    assert example.source["outputs"] == {"topic": "delivery"}


def test_tasks_with_only_predictions_or_cancelled_annotations_are_left_out():
    tasks = [
        task(text="A"),
        task(annotation("spam", was_cancelled=True), text="B"),
        task(annotation("delivery")),
    ]
    with pytest.warns(UserWarning, match=r"left out 2 rows without a reference \(item 1, item 2\)"):
        assert pairs(tasks) == [("It is late", "delivery")]


def test_several_choices_spans_and_controls_are_objects():
    tasks = [task(annotation("b", "a"), annotation("a", "b")), task(annotation("a"), text="Other")]
    assert [answer for _, answer in pairs(tasks)] == [{"topic": ["a", "b"]}, {"topic": ["a"]}]
    span = {
        "from_name": "ner",
        "type": "labels",
        "value": {"start": 6, "end": 10, "text": "late", "labels": ["T"]},
    }
    stars = {"from_name": "stars", "type": "rating", "value": {"rating": 2}}
    [(_, answer)] = pairs([task({"result": [span, stars]})])
    assert answer == {"ner": [{"text": "late", "label": "T"}], "stars": 2}


def test_annotators_who_disagree_are_an_error(tmp_path):
    with pytest.raises(
        UsageError, match=r"annotators of item 1 \(task 7\) disagree on 'topic'.*ground truth"
    ):
        load_examples([task(annotation("billing"), annotation("delivery"))])
    with (tmp_path / "a.csv").open("w", newline="") as file:
        header = ["id", "text", "label", "annotator", "annotation_id", "lead_time"]
        csv.writer(file).writerows(
            [header, [7, "Late", "billing", 1, 1, 2.5], [7, "Late", "delivery", 2, 2, 4]]
        )
    with pytest.raises(UsageError, match=r"row 2 and row 3 .* 'billing' and 'delivery'"):
        load_examples(tmp_path / "a.csv")


def test_infinity_stays_as_written(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        '{"question": "A", "answer": Infinity}\n{"question": "B", "answer": -Infinity}'
    )
    assert pairs(tmp_path / "a.jsonl") == [("A", "Infinity"), ("B", "-Infinity")]


@pytest.mark.parametrize("answer", ["answer", "bot_reply"])
@pytest.mark.parametrize(
    "side",
    [
        {"rating": "thumbs_down"},
        {"user_rating": "Thumbs Down"},
        {"reaction": "👎🏽"},
        {"event": "downvoted"},
        {"extra": {"rating": "THUMBS-DOWN"}},
    ],
)
def test_a_thumb_down_counts_in_any_side_column(side, answer):
    with pytest.warns(UserWarning, match="left out 1 row marked as bad"):
        assert pairs([flat(BAD, answer, **side), flat(GOOD, answer)], answer=answer) == [GOOD]


def test_a_thumb_that_is_the_answer_or_the_question_is_no_verdict():
    rows = [flat(("👎", "thumbs_down"), "reaction", trend="down", stock="no")]
    assert pairs(rows, answer="reaction") == [("👎", "thumbs_down")]
    assert pairs([flat(GOOD, "answer", output="Seine", rating="thumbs_down")]) == [GOOD]
