import json
import re
import shutil
from contextlib import ExitStack

import httpx
import pytest
from langchain_core.messages import AIMessage

from benchmarks.race.__main__ import publish, run, table
from benchmarks.race.client import Server
from benchmarks.race.entrants import ENTRANTS
from benchmarks.race.heat import Entrant
from benchmarks.race.ledger import Tally
from benchmarks.race.peer import Peer
from benchmarks.race.results import Result
from benchmarks.race.server import serving
from langchain_adareason import LocalChatModel
from langchain_adareason.errors import RunStoppedError, UsageError
from tests.support.world import FunctionModel, WordEmbeddings, topic_examples

GRADER = "def score(task, reply, answer):\n    return float(reply == answer)\n"


class Scripted(FunctionModel):
    model: str = "maker/scripted"


def topic_in(text):
    return re.findall(r"count the (\w+)", text)[-1]


def copy_the_last_example(messages, kwargs):
    """With none to copy, it rambles into the token limit."""
    if len(messages) > 2:
        return messages[-2].text
    return AIMessage("Well, let me", response_metadata={"finish_reason": "length"})


@pytest.fixture
def start(tmp_path):
    """Starts a server on a model. All of them remember in the same file."""
    with ExitStack() as stack:
        yield lambda model, **options: stack.enter_context(
            serving(model, WordEmbeddings(), tmp_path / "replies.sqlite", **options)
        )


@pytest.fixture
def data(tmp_path):
    """Two tasks whose answer is the question's topic. One has passages."""

    def rows(count, start, variables):
        return [
            {"question": each.question, "answer": topic_in(each.question), "variables": variables}
            for each in topic_examples(count, start)
        ]

    for folder in ("tasks", "tools"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    (tmp_path / "data/tools/graders.py").write_text(GRADER)
    for name, human, variables in [
        ("tickets", "{question}", {}),
        ("passages", "Passage: {context}\n\nQuestion: {question}", {"context": "A long {text}."}),
    ]:
        task = {"system": "Name the {topic}.", "human": human, "max_tokens": 8}
        task |= {
            "train": rows(40, 0, variables),
            "dev": rows(4, 100, variables),
            "test": rows(6, 200, variables),
        }
        (tmp_path / f"data/tasks/{name}.json").write_text(json.dumps(task))
    return tmp_path / "data"


@pytest.fixture
def race(data, start, tmp_path):
    def race(model, *entrants, **options):
        url = start(model)
        run(data, tmp_path / "work", url=url, results=tmp_path / "results", entrant=list(entrants), **options)

    return race


@pytest.fixture
def result(tmp_path):
    return lambda name: Result.load(tmp_path / "results/scripted" / f"{name}.json")


def ask(lane, **settings):
    return lane.chat_model(8).invoke("Why?", **settings).text


def numbering(**fields):
    model = Scripted(reply=lambda *_: f"reply {len(model.calls)}", **fields)
    return model


def test_a_remembered_reply_still_counts_and_samples_stay_apart(start):
    model = numbering()
    first, second = (Server(start(model)).open_lane() for _ in range(2))
    assert [ask(first), ask(first), ask(second)] == ["reply 1"] * 3
    for lane in (first, second):
        assert [ask(lane, temperature=1) for _ in range(2)] == ["reply 2", "reply 3"]
    assert first.tally() == Tally(calls=4, input_tokens=4, output_tokens=8)
    assert (second.tally().calls, len(model.calls)) == (3, 3)


def test_another_model_does_not_get_the_first_ones_replies(start):
    ask(Server(start(numbering())).open_lane())
    other = Scripted(reply=lambda *_: "mine", model="maker/other")
    assert ask(Server(start(other)).open_lane()) == "mine"


def test_another_processors_replies_are_used_only_when_it_is_named(start, monkeypatch):
    def on(processor, **options):
        monkeypatch.setattr("benchmarks.race.server.processor", lambda: processor)
        server = Server(start(Scripted(reply=lambda *_: processor), **options))
        return ask(server.open_lane()), server.about["processor"]

    assert on("old") == ("old", "old")
    assert on("other") == ("other", "other")
    assert on("new", begun_on=["old"]) == ("old", "old; new")
    assert on("new", begun_on=["old; new", "old"]) == ("old", "old; new")
    assert on("new", begun_on=["unknown"]) == ("new", "unknown; new")
    assert on("unknown") == ("unknown", "unknown")


@pytest.mark.parametrize(("setting", "named"), [({"n": 2}, "'n'"), ({"messages": []}, "'messages'")])
def test_a_request_that_cannot_be_honoured_is_refused_and_not_counted(start, setting, named):
    lane = Server(start(numbering())).open_lane()
    body = {"messages": [{"role": "user", "content": "Why?"}], **setting}
    response = httpx.post(f"{lane.url}/chat/completions", json=body)
    assert (response.status_code, lane.tally()) == (400, Tally())
    assert named in response.json()["error"]["message"]


def test_a_restarted_server_does_not_count_an_old_lane_from_zero(start):
    lane = Server(start(numbering())).open_lane()
    with pytest.raises(RunStoppedError, match="lost its counts"):
        Server(start(numbering())).post(f"{lane.path}/tally")


def test_a_race_keeps_numbers_for_each_question_and_pairs_them(race, result, tmp_path, capsys):
    race(Scripted(reply=copy_the_last_example), "untouched", "nearest-4", "fixed-16")
    untouched, fixed = result("test/tickets/untouched"), result("test/tickets/fixed-16")
    assert (untouched.scores, untouched.cut_off, untouched.calls) == ([0] * 6, [1] * 6, [1] * 6)
    assert fixed.scores in ([0, 1] * 3, [1, 0] * 3)
    printed = capsys.readouterr().out
    mean = printed[printed.index("| Mean") :].splitlines()[2:5]
    assert [line.split(" | ")[:2] for line in mean] == [
        ["| nearest-4", "100.0"],
        ["| fixed-16", "50.0"],
        ["| untouched", "0.0"],
    ]
    assert re.fullmatch(r".* \| -100.0 \(-100.0 to -\d+.\d\) \| 14, 3 \| 1.00 \| 100% \| 0 \|", mean[2])
    for file in (tmp_path / "results").rglob("*.json"):
        assert not re.search("orchard|railway|Name the|Well", file.read_text())
    table(model="maker/scripted", results=tmp_path / "results")
    assert capsys.readouterr().out == printed


@pytest.fixture
def pages(request, tmp_path):
    """Copies of the project's README and its page of benchmarks."""
    (tmp_path / "docs").mkdir()
    names = ("README.md", "docs/benchmarks.md")
    return [shutil.copyfile(request.config.rootpath / name, tmp_path / name) for name in names]


def parts(page):
    """The text before the race's block, in it, and after it."""
    return re.split("<!-- /?race -->", page.read_text(encoding="utf-8"))


@pytest.mark.slow
def test_publishing_shows_each_result_and_names_what_has_not_run(race, result, pages, tmp_path):
    model = Scripted(reply=copy_the_last_example)
    race(model, "untouched")
    race(model, "nearest-4", "tune", "opening", task=["tickets"])
    tickets = tmp_path / "results/scripted/test/tickets"
    shutil.copyfile(tickets / "untouched.json", tickets / "gepa@100.json")
    shutil.copyfile(tickets / "tune.json", tickets / "train-policy@200.json")
    shutil.copyfile(tickets / "untouched.json", tickets / "step-by-step.json")
    publish(model="scripted", results=tmp_path / "results", checkout=tmp_path)
    headline, details = (parts(page)[1] for page in pages)
    assert headline.strip().splitlines()[2:] == ["| `tickets` | 0 | **100** | - | - | **100** |"]
    assert (
        "| Score | untouched | nearest-4 | step-by-step | tune | opening | gepa@100 | train-policy@200 |"
        in details
    )
    assert "| `passages` | 0 | - | - | - | - | - | - |" in details
    assert "| `maths` | - | - | - | - | - | - | - |" in details
    assert re.search(r"Not run on the full budget: .*`gepa`", details)
    assert "| opening | 1 | +0.0 (" in details
    assert "| the best rival of each task, in hindsight | 1 | +0.0 (" in details
    assert "| train-policy@200 | `tickets` | +100.0 (" in details
    assert re.search(r"\| `tickets` \| 8 nearest .* \| improved, \+100.0 \(.* \| \+100.0 \(", details)
    assert result("test/tickets/opening").learning.calls < result("test/tickets/tune").learning.calls / 2


def test_publishing_replaces_the_blocks_and_nothing_else(pages, tmp_path):
    around = [parts(page)[::2] for page in pages]
    publish(checkout=tmp_path)
    publish(results=tmp_path / "none", checkout=tmp_path)
    assert [parts(page)[::2] for page in pages] == around
    assert not any(re.search(r"\| \d", parts(page)[1]) for page in pages)


def test_a_page_that_has_lost_a_marker_stops_the_publishing(pages, tmp_path):
    texts = ["<!-- race -->Old<!-- /race -->", "<!-- race -->The rest of the page"]
    for page, text in zip(pages, texts, strict=True):
        page.write_text(text)
    with pytest.raises(UsageError, match=r"benchmarks\.md has no part"):
        publish(checkout=tmp_path)
    assert [page.read_text() for page in pages] == texts


def test_the_nearest_examples_are_turns_without_their_passages(race):
    model = Scripted(reply=copy_the_last_example)
    race(model, "nearest-4", task=["passages"], split="dev")
    assert len(model.calls) == 4
    for messages, settings in model.calls:
        assert [message.type for message in messages] == ["system", *["human", "ai"] * 4, "human"]
        assert all(message.text.startswith("Question: Case ") for message in messages[1:-1:2])
        assert messages[-1].text.startswith("Passage: A long {text}.\n\nQuestion: Case 10")
        assert (settings["temperature"], settings["max_tokens"]) == (0, 8)


def test_a_result_is_not_run_again_unless_asked_or_the_task_changed(race, result, data):
    race(Scripted(reply=copy_the_last_example), "untouched")
    model = Scripted(reply=lambda messages, _: topic_in(messages[-1].text), model="fork/scripted")
    race(model, "untouched", calls=100)
    assert (model.calls, result("test/tickets/untouched").scores) == ([], [0] * 6)
    (data / "tools/graders.py").write_text(GRADER.replace("==", "in"))
    with pytest.raises(UsageError, match="another grader"):
        race(model, "untouched")
    race(model, "untouched", again=True)
    assert result("test/tickets/untouched").scores == [1] * 6


def test_scores_on_different_questions_are_not_paired(race, data):
    model = Scripted(reply=copy_the_last_example)
    race(model, "nearest-4")
    file = data / "tasks/tickets.json"
    file.write_text(file.read_text().replace("Case 200", "Case 300"))
    with pytest.raises(UsageError, match="same questions"):
        race(model, "untouched")


def test_a_failed_heat_ends_no_other_and_goes_on_from_its_remembered_replies(race, result):
    def reply(messages, kwargs):
        if len(messages) == 2 and messages[-1].text.startswith("Case 205"):
            raise MemoryError
        return copy_the_last_example(messages, kwargs)

    with pytest.raises(RunStoppedError, match=r"^tickets/untouched failed"):
        race(Scripted(reply=reply), "untouched", "nearest-4")
    assert result("test/tickets/nearest-4").scores == [1] * 6
    mended = Scripted(reply=copy_the_last_example)
    race(mended, "untouched", "nearest-4")
    assert (len(mended.calls), result("test/tickets/untouched").calls) == (1, [1] * 6)


PEER = """
import contextlib, json, runpy, urllib.request
job = runpy.run_path("benchmarks/race/peers/job.py")["Job"].from_standard_input()

def ask(text, lane):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    with contextlib.suppress(OSError):
        return json.load(urllib.request.urlopen(lane + "/chat/completions", body))["choices"][0]["message"]["content"]

if job.questions is None:
    rows = iter(job.train)
    while not job.is_out_of_calls():
        row = next(rows)
        assert job.score(ask(row["inputs"]["question"], job.lane) or row["reply"], row["answer"]) == 1
else:
    job.answer_with(lambda inputs, lane: ask(inputs["question"], lane) and ask(inputs["question"], lane))
"""


@pytest.fixture
def peer(tmp_path, monkeypatch, request):
    """An entrant that swallows errors, as real peers do, and asks each question twice."""
    monkeypatch.chdir(request.config.rootpath)
    (tmp_path / "peer.py").write_text(PEER)
    monkeypatch.setitem(ENTRANTS, "peer", Entrant(Peer(tmp_path / "peer.py", ()).learn, is_budgeted=True))


def test_a_peers_calls_are_counted_while_it_learns_and_while_it_answers(peer, race, result):
    race(Scripted(reply=lambda messages, _: topic_in(messages[-1].text)), "peer", task=["tickets"], calls=5)
    kept = result("test/tickets/peer@5")
    assert (kept.learning.calls, kept.calls, kept.scores) == (5, [2] * 6, [1] * 6)


def test_a_peer_that_swallowed_a_fault_gets_no_result(peer, race, tmp_path, caplog):
    def reply(messages, kwargs):
        if messages[-1].text.startswith("Case 1:"):
            raise MemoryError
        return topic_in(messages[-1].text)

    with pytest.raises(RunStoppedError, match="tickets/peer@5 failed"):
        race(Scripted(reply=reply), "peer", task=["tickets"], calls=5)
    assert "The model failed on 1 request" in caplog.text
    assert not (tmp_path / "results").exists()


def test_prompts_are_written_with_more_room_than_answers(race, result):
    model = Scripted(reply=lambda messages, _: "orchard")
    race(model, "optimize-prompt", task=["tickets"], calls=100)
    limits = {
        (messages[0].text == "Name the {topic}.", settings["max_tokens"])
        for messages, settings in model.calls
    }
    assert limits == {(True, 8), (False, 1024)}
    assert 0 < result("test/tickets/optimize-prompt@100").learning.calls <= 100


@pytest.mark.parametrize(
    ("options", "message"), [({"entrant": ["nearest"]}, "'nearest-4'"), ({"task": ["ticket"]}, "'tickets'")]
)
def test_a_mistake_is_named_and_leaves_nothing_behind(data, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        run(data, tmp_path / "out", results=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_only_the_answer_of_a_reply_with_steps_is_graded(race, result):
    model = Scripted(reply=lambda messages, _: f"Let me see.\n**Answer:** {topic_in(messages[-1].text)}")
    race(model, "step-by-step", task=["tickets"])
    assert (result("test/tickets/step-by-step").scores, model.calls[0][1]["max_tokens"]) == ([1] * 6, 264)


@pytest.mark.slow
def test_the_local_model_is_served_with_schemas_and_log_probabilities(start):
    lane = Server(
        start(LocalChatModel(model="HuggingFaceTB/SmolLM2-135M-Instruct", thinking=False))
    ).open_lane()
    schema = {"title": "Pick", "type": "object", "properties": {"a": {"enum": ["x", "y"]}}, "required": ["a"]}
    assert lane.chat_model(32).with_structured_output(schema).invoke("Pick one.") in ({"a": "x"}, {"a": "y"})
    reply = lane.chat_model(3).invoke("Tell a long story.", logprobs=True)
    assert len(reply.response_metadata["logprobs"]["content"]) == 3
    assert (lane.tally().calls, lane.tally().cut_off) == (2, 1)


def test_only_the_least_sure_quarter_is_voted_on(race, result):
    def reply(messages, kwargs):
        question = messages[-1].text
        if kwargs.get("temperature"):
            return topic_in(question)
        token = {"token": "no", "logprob": -5.0 if question == doubtful else -0.1, "top_logprobs": []}
        return AIMessage("no", response_metadata={"logprobs": {"content": [token]}})

    doubtful = topic_examples(4, 100)[2].question
    race(Scripted(reply=reply), "vote-if-unsure", task=["tickets"], split="dev")
    voted = result("dev/tickets/vote-if-unsure")
    assert (voted.scores, voted.calls) == ([0, 0, 1, 0], [1, 1, 6, 1])


def test_definitions_are_written_from_the_training_rows_and_sent(race, result):
    def reply(messages, _):
        if asked := re.search(r'labelled "(\w+)"', messages[-1].text):
            return f"It is about {asked[1]}." if f"Label: {asked[1]}" in messages[-1].text else ""
        topic = topic_in(messages[-1].text)
        return topic if f"It is about {topic}." in messages[0].text else "no"

    race(Scripted(reply=reply), "definitions", "fixed-16", task=["tickets"], split="dev")
    assert [sum(result(f"dev/tickets/{name}").scores) for name in ("definitions", "fixed-16")] == [4, 0]


@pytest.mark.slow
def test_its_examples_alone_lack_what_a_rule_earned(race, result):
    def reply(messages, _):
        return topic_in(messages[-1].text) if "Reply with one of these" in messages[0].text else "no"

    race(Scripted(reply=reply), "tune", "its-examples", task=["tickets"])
    assert [sum(result(f"test/tickets/{name}").scores) for name in ("tune", "its-examples")] == [6, 0]
