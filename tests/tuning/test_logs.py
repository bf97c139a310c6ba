"""From logs to a policy: feedback gives references, a teacher writes more, and a person is asked for the rest."""

import csv
import json
from statistics import fmean
from uuid import UUID

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langsmith.schemas import Feedback, Run

from langchain_adareason import (
    AdaReasoner,
    Budget,
    Prices,
    create_tuning_graph,
    estimate_tuning,
    load_examples,
    train_policy,
    tune,
)
from langchain_adareason.errors import RunStoppedError, UsageError
from tests.support.helpdesk import QUEUES, accuracy, desk, question_in, router, tickets, tuned, usual_queue
from tests.support.server import prompt_of, tool_call
from tests.support.world import FunctionModel, WordEmbeddings

pytestmark = pytest.mark.slow

LOGS = [each.text for each in tickets(300)]


def teacher(say=str):
    return FunctionModel(
        reply=lambda messages, _: say(usual_queue(question_in(messages))), model_name="strong"
    )


def logged(number, question, output, score=None, **more):
    stats = {} if score is None else {"user_score": {"n": 1, "avg": score, "values": {}}}
    ids = dict.fromkeys(["id", "trace_id"], UUID(int=number))
    fields = {
        "name": "chain",
        "run_type": "chain",
        "start_time": "2026-12-01T00:00:00",
        "feedback_stats": stats,
    }
    return Run(**ids, **fields, inputs={"question": question}, outputs={"output": output}, **more)


def read(examples):
    return [each.answer if each.is_labelled else each.was_rated_down for each in examples]


RUNS = [
    logged(0, "Up?", "a", 1.0),
    logged(1, "Down?", "b", 0.0),
    logged(2, "Unrated?", "c"),
    logged(3, "Wrong?", "d", 0.0),
]


def test_a_thumb_up_is_a_reference_and_any_other_run_a_question():
    assert read(found := load_examples(RUNS, feedback="user_score")) == ["a", True, False, True]
    assert [(each.id, each.variables) for each in found] == [(str(run.id), {}) for run in RUNS]


@pytest.mark.parametrize(
    "correction", ["right", {"output": "right"}, {"outputs": {"output": "right"}}, {"label": "right"}]
)
def test_a_correction_takes_the_place_of_the_output(correction):
    given = {"id": UUID(int=9), "trace_id": None, "key": "user_score"}
    given |= dict.fromkeys(["created_at", "modified_at"], "2026-12-01T00:00:00")
    feedback = [
        Feedback(**given, run_id=RUNS[0].id, score=True),
        Feedback(**given, run_id=RUNS[3].id, score=0, correction=correction),
    ]
    assert read(load_examples(RUNS, feedback=feedback)) == ["a", False, False, "right"]
    dumps = [json.loads(run.model_dump_json()) for run in RUNS]
    dumps[3]["feedback"] = [json.loads(feedback[1].model_dump_json())]
    assert read(load_examples(dumps, feedback="user_score")) == ["a", True, False, "right"]


def said(*turns):
    return {
        "messages": [{"role": "user", "content": "Why?"}, *({"role": "assistant"} | each for each in turns)]
    }


CALL = {"name": "refund", "args": {"order": 7}}


@pytest.mark.parametrize(
    ("outputs", "correction", "wanted"),
    [
        (said({"content": "care"}), "billing", ("billing", None)),
        (
            {"choices": [{"message": {"role": "assistant", "content": "care"}}]},
            {"output": "billing"},
            ("billing", None),
        ),
        (
            said({"content": "", "tool_calls": [{"name": "cancel", "args": {}}]}),
            {"tool_calls": [CALL]},
            ("", [CALL]),
        ),
        (
            {"output": {"queue": "care", "urgent": True}},
            {"queue": "hire"},
            ({"queue": "hire", "urgent": True}, None),
        ),
    ],
)
def test_the_latest_correction_takes_the_shape_of_the_output(outputs, correction, wanted):
    feedback = [
        {"key": "ok", "correction": correction, "created_at": "2026-12-02"},
        {"key": "ok", "correction": "older", "created_at": "2026-12-01"},
    ]
    run = {"run_type": "chain", "inputs": {"question": "Why?"}, "outputs": outputs, "feedback": feedback}
    [example] = load_examples([run, {"run_type": "chain", "inputs": {}, "error": "Boom"}], feedback="ok")
    assert (example.answer, example.tool_calls) == wanted


def test_a_spreadsheet_of_logs_is_read_by_its_column(tmp_path):
    rows = "Question,Output,Thumb,Correction\nA?,a,👍,N/A\nB?,b,👎,\nC?,c,,\nD?,d,down,right\nE?,e,up,\nE?,f,up,\n"
    (tmp_path / "logs.csv").write_text(rows, encoding="utf-8")
    found = load_examples(tmp_path / "logs.csv", feedback="thumb")
    assert (read(found), {str(each.variables) for each in found}) == (
        ["a", True, False, "right", False, False],
        {"{}"},
    )


@pytest.mark.parametrize(
    ("scores", "approved"), [([1, 1, 1, 0, 1, 5], [0, 1, 2, 4, 5]), ([5, 4, 1, 5, 3, 2], [0, 3])]
)
def test_the_top_of_a_scale_approves_and_a_stray_score_makes_no_scale(scores, approved):
    found = load_examples(
        [logged(n, f"Q{n}?", "a", score) for n, score in enumerate(scores)], feedback="user_score"
    )
    assert [n for n, each in enumerate(found) if each.is_labelled] == approved


def test_a_key_that_no_run_has_is_named():
    with pytest.raises(UsageError, match=r"no row has the feedback 'score'; it has \['user_score'\]"):
        load_examples(RUNS, feedback="score")
    with pytest.raises(UsageError, match="item 1 has the feedback 'ja'"):
        load_examples([{"question": "Wo?", "output": "Da.", "thumb": "ja"}], feedback="thumb")
    with pytest.raises(UsageError, match="only `tune` takes"):
        train_policy(desk(), load_examples(RUNS, feedback="user_score"))


def test_what_is_most_worth_a_label_is_a_file_that_loads_once_it_is_filled_in(tmp_path):
    odd, down = '=SUM(A1) zeppelin, "mooring"\nmast', tickets(1, 800)[0].text
    runs = [logged(n, each.text, each.answer, 1.0 if n < 30 else None) for n, each in enumerate(tickets(130))]
    examples = load_examples(
        [*runs, logged(500, odd, "?"), logged(501, down, "?", 0.0)], feedback="user_score"
    )
    given = {"run_dir": tmp_path, "budget": Budget(calls=80)}
    report = tuned(desk(), examples, **given).report
    assert ([each.question for each in report.to_label[:2]], len(report.pairs)) == ([down, odd], 28)
    with (file := tmp_path / "to-label.csv").open(encoding="utf-8-sig", newline="") as opened:
        header, *rows = csv.reader(opened)
    assert (header, len(rows), rows[1][1][0]) == (["id", "question", "answer"], 50, "\t")
    with file.open("w", encoding="utf-8", newline="") as opened:
        csv.writer(opened).writerows([header, *([*row[:2], "hire"] for row in rows)])
    tuned(desk(), examples, **given)
    assert [(e.id, e.text, e.answer) for e in load_examples(file)] == [
        (e.id, e.question, "hire") for e in report.to_label
    ]


@pytest.mark.parametrize("say", [str, "It is about the bike.\nAnswer: {}.".format])
def test_a_teacher_writes_the_references_within_the_budget(say, tmp_path):
    model, strong = desk(), teacher(say)
    given = {"unlabelled": LOGS, "teacher": strong, "budget": Budget(calls=200), "run_dir": tmp_path}
    run = tuned(model, [], **given)
    assert (run.report.taught, run.report.spend.calls) == (60, calls := len(model.calls) + len(strong.calls))
    assert calls <= 200
    assert str(run.report).startswith("Improved. Agreement with the teacher changed by")
    assert tuned(model, [], **given | {"unlabelled": LOGS[::-1]}).report == run.report
    assert len(model.calls) + len(strong.calls) == calls
    assert accuracy(router(AdaReasoner(model=model, policy=run.policy)), tickets(40, 1000)) > 0.85


def test_with_labels_the_verdict_is_on_those_and_shows_up_a_bad_teacher():
    def copier(messages, _):
        return messages[-2].text if len(messages) > 2 else usual_queue(question_in(messages))

    given = {"unlabelled": LOGS, "teacher": teacher(lambda _: "hire"), "change": "examples"}
    report = tuned(FunctionModel(reply=copier), tickets(30, 1000), **given).report
    assert (report.verdict, report.method, len(report.pairs)) == ("worse", "held_out", 30)
    assert "The verdict is on your own labels." in str(report)


def test_a_dear_teacher_is_priced_as_itself_and_leaves_the_student_its_share():
    prices = {
        "prices": Prices(input=1, output=1),
        "prices_by_model": {"teacher": Prices(input=20, output=20)},
    }
    given = {"unlabelled": LOGS, "teacher": (strong := teacher()), "budget": Budget(dollars=0.05, **prices)}
    estimate = estimate_tuning(desk(), [], program=router, embeddings=WordEmbeddings(), **given)
    assert (estimate.dollars <= 0.05, "The teacher writes about" in str(estimate), strong.calls) == (
        True,
        True,
        [],
    )
    report = tuned(desk(), [], **given).report
    assert (report.spend.dollars <= 0.05, 15 < report.taught < 40, report.verdict) == (True, True, "improved")


def test_a_cheap_model_learns_from_the_dear_ones_logs():
    dear, mini = teacher(), desk(helped=1)
    prices = {
        "prices": Prices(input=50, output=50),
        "prices_by_model": dict.fromkeys(["mini"], Prices(input=1, output=1)),
    }
    given = {"unlabelled": LOGS, "teacher": dear, "models": {"mini": mini}, "max_loss": 0.02}
    run = tuned(dear, [], budget=Budget(calls=500, **prices), **given)
    dear.calls.clear()
    assert (
        accuracy(router(AdaReasoner(model=dear, models={"mini": mini}, policy=run.policy)), tickets(30, 1000))
        == 1
    )
    assert len(dear.calls) < 10


def test_an_agent_learns_its_teachers_calls(server, tmp_path):
    @tool
    def send_to(queue: str) -> str:
        """Routes a ticket."""
        raise AssertionError(queue)

    def respond(body):
        if body["messages"][-1]["role"] == "tool":
            return "Done."
        knows = body["model"] == "gpt-4o" or len(body["messages"]) > 2
        return tool_call(
            "send_to", queue=usual_queue(prompt_of(body).rpartition("Ticket")[2]) if knows else "none"
        )

    server.respond, given = respond, {"tool_results": {"send_to": "Sent."}, "embeddings": WordEmbeddings()}
    run = tune(
        server.openai("gpt-4o-mini"),
        [],
        unlabelled=LOGS,
        teacher=server.openai("gpt-4o"),
        program=lambda llm: create_agent(llm, [send_to]),
        budget=Budget(calls=160),
        **given,
    )
    assert (run.report.verdict, run.report.taught, run.report.after.accuracy.value) == ("improved", 24, 1)
    run.report.save(tmp_path)
    header, first, *_ = (file := tmp_path / "to-label.csv").read_text().splitlines()
    file.write_text(f'{header}\n{first}"[{{""name"": ""send_to""}}]"')
    assert load_examples(file)[0].tool_calls == [{"name": "send_to", "args": {}}]


def test_a_metric_of_your_own_sees_only_real_references():
    def weighted(outputs, examples):
        return fmean(
            bool(QUEUES[each.answer]) * (said == each.answer)
            for said, each in zip(outputs, examples, strict=True)
        )

    report = tuned(
        desk(), [], unlabelled=LOGS, teacher=teacher(), metric=weighted, budget=Budget(calls=120)
    ).report
    assert "Weighted against the teacher changed by +" in str(report)


def test_the_graph_takes_a_teacher():
    given = {
        "teacher": teacher(),
        "program": router,
        "embeddings": WordEmbeddings(),
        "checkpointer": InMemorySaver(),
    }
    state = create_tuning_graph(desk(), **given).invoke(
        {"unlabelled": LOGS, "budget": {"calls": 150}}, {"configurable": {"thread_id": "1"}}
    )
    assert (state["report"]["verdict"], state["report"]["taught"]) == ("improved", 45)


def test_a_teacher_with_nothing_to_answer_or_to_say_is_named():
    with pytest.raises(UsageError, match="no question to answer"):
        tuned(desk(), teacher=teacher())
    with pytest.raises(RunStoppedError, match="wrote 0 usable references"):
        tuned(desk(), [], unlabelled=LOGS, teacher=teacher(lambda _: ""), budget=Budget(calls=60))
