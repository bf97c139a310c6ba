"""The tuning graph on real SQLite. Each `invoke` builds it anew, as another process would."""

import asyncio
import json
from collections import Counter

import pytest
from langchain_core.callbacks import AsyncCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from langchain_adareason import AdaReasoner, Budget, Policy, Prices, create_tuning_graph
from langchain_adareason.errors import RunStoppedError, UsageError
from tests.support.helpdesk import SYSTEM, accuracy, desk, router, tickets, tuned
from tests.support.world import FunctionModel, WordEmbeddings

pytestmark = pytest.mark.slow

INPUT = {"examples": tickets(40), "budget": Budget(calls=120)}
CONFIG = {"configurable": {"thread_id": "1"}}


def graph_of(model, **options):
    return create_tuning_graph(model, **{"program": router, "embeddings": WordEmbeddings(), **options})


def requests(model):
    return Counter(str([message.text for message in messages]) for messages, _ in model.calls)


def failing_after(calls, **skill):
    """A desk whose provider refuses every call once `credit` is used up."""

    def reply(messages, kwargs):
        if len(model.calls) > model.metadata["credit"]:
            model.calls.pop()
            raise PermissionError("No credit.")
        return answer(messages, kwargs)

    answer = desk(**skill).reply
    return (model := FunctionModel(reply=reply, metadata={"credit": calls}))


@pytest.fixture(scope="module")
def unbroken():
    model = desk()
    return tuned(model, INPUT["examples"], budget=INPUT["budget"]), requests(model)


@pytest.fixture
def invoke(tmp_path):
    def anew(model, given, **options):
        with SqliteSaver.from_conn_string(tmp_path / "run.db") as saver:
            return graph_of(model, checkpointer=saver, **options).invoke(given, CONFIG)

    return anew


def assert_as_unbroken(result, model, unbroken):
    run, asked = unbroken
    assert (result["policy"], result["report"]["summary"]) == (run.policy.packed(), str(run.report))
    assert requests(model) == asked


def test_it_does_what_tune_does_and_its_policy_can_be_served(unbroken):
    model = desk()
    result = graph_of(model).invoke(INPUT)
    assert (result["finished"], result["report"]["verdict"]) == (True, "improved")
    assert_as_unbroken(result, model, unbroken)
    policy = Policy.load(json.loads(json.dumps(result))["policy"], embeddings=WordEmbeddings())
    assert accuracy(router(AdaReasoner(model=model, policy=policy)), tickets(30, 100)) > 0.8


def test_it_passes_through_the_five_nodes_and_shows_failures_and_candidates():
    model = desk(helped=0.7)
    graph = graph_of(model, checkpointer=InMemorySaver())
    *steps, last = graph.stream(INPUT, CONFIG, stream_mode="custom")
    assert [each["node"] for each in steps[:8]] == ["generator", "discriminator", "proposer", "modifier"] * 2
    report = graph.get_state(CONFIG).values["report"]
    assert [change for event in steps for change in event["changes"]] == report["changes"]
    assert (last["node"], last["calls"], last["verdict"]) == ("verifier", len(model.calls), report["verdict"])

    states = [each.values for each in graph.get_state_history(CONFIG) if each.next == ("modifier",)][::-1]
    commonest = states[0]["failures"][0]
    assert commonest["kind"] == "{reference} taken for {output}".format(**commonest["cases"][0])
    tried = [each["candidates"][0]["description"] for each in states if each["candidates"]]
    assert [change["description"] for change in report["changes"]] == tried
    assert max(len(json.dumps(each)) for each in states) < 6000


def test_a_run_that_keeps_being_stopped_ends_as_an_unbroken_one(invoke, unbroken):
    model, given = failing_after(0), {**INPUT, "max_concurrency": 1}
    for model.metadata["credit"] in (1, 30, 55, unbroken[0].report.spend.calls - 1):
        with pytest.raises(RunStoppedError, match="No credit"):
            invoke(model, given)
        given = None
    model.metadata["credit"] = 1000
    assert_as_unbroken(invoke(model, None), model, unbroken)


def test_the_process_that_was_stopped_can_go_on_too(unbroken):
    model = failing_after(55)
    graph = graph_of(model, checkpointer=InMemorySaver())
    with pytest.raises(RunStoppedError):
        graph.invoke({**INPUT, "max_concurrency": 1}, CONFIG)
    model.metadata["credit"] = 1000
    assert_as_unbroken(graph.invoke(None, CONFIG), model, unbroken)


def test_two_workers_that_take_turns_count_each_others_calls(unbroken):
    model, saver = desk(), InMemorySaver()
    workers = [graph_of(model, checkpointer=saver) for _ in range(2)]
    result, turn = workers[0].invoke(INPUT, CONFIG, interrupt_before=["generator", "modifier"]), 0
    while not result["finished"]:
        turn += 1
        result = workers[turn % 2].invoke(None, CONFIG, interrupt_before=["generator", "modifier"])
    assert turn > 3
    assert_as_unbroken(result, model, unbroken)


async def test_cancelling_ends_the_spending_within_a_stage(tmp_path, unbroken):
    def reply(messages, kwargs):
        if len(model.calls) == 5:
            loop.call_soon_threadsafe(running.cancel)
        return answer(messages, kwargs)

    loop, answer, model = asyncio.get_running_loop(), desk().reply, FunctionModel(reply=reply)
    async with AsyncSqliteSaver.from_conn_string(tmp_path / "run.db") as saver:
        graph = graph_of(model, checkpointer=saver)
        running = asyncio.create_task(graph.ainvoke({**INPUT, "max_concurrency": 1}, CONFIG))
        with pytest.raises(asyncio.CancelledError):
            await running
        await asyncio.sleep(0.3)
        assert len(model.calls) <= 10
        assert_as_unbroken(await graph.ainvoke(None, CONFIG), model, unbroken)


@pytest.mark.parametrize("handovers", range(1, 5))
async def test_a_run_that_is_cancelled_between_two_nodes_resumes(handovers, unbroken):
    class Canceller(AsyncCallbackHandler):
        seen = 0

        async def on_chain_start(self, serialized, inputs, **kwargs):
            self.seen += isinstance(inputs, dict) and "progress" in inputs
            if self.seen == handovers:
                running.cancel()
                await asyncio.sleep(0.05)

    model = desk()
    graph = graph_of(model, checkpointer=InMemorySaver())
    # Only a streamed run, as on a server, stores what a cancelled node had written.
    config = {**CONFIG, "callbacks": [Canceller()]}
    running = asyncio.create_task(graph.ainvoke(INPUT, config, stream_mode="custom"))
    with pytest.raises(asyncio.CancelledError):
        await running
    assert_as_unbroken(await graph.ainvoke(None, CONFIG), model, unbroken)


def test_a_fork_and_the_same_input_again_cost_nothing(unbroken):
    model = desk()
    graph = graph_of(model, checkpointer=InMemorySaver())
    graph.invoke(INPUT, CONFIG)
    early = [each for each in graph.get_state_history(CONFIG) if each.next == ("generator",)][-2]
    forked = list(graph.stream(None, early.config, stream_mode="custom"))
    assert (forked[0]["node"], forked[0]["round"]) == ("generator", 1)
    again = {**INPUT, "examples": INPUT["examples"][::-1], "confirm": True}
    assert_as_unbroken(graph.invoke(again, CONFIG), model, unbroken)


def test_a_person_approves_the_cost_and_then_the_policy(invoke, tmp_path, unbroken):
    model, saved = desk(), tmp_path / "saved"
    [pause] = invoke(model, {**INPUT, "confirm": True, "review": True, "save_to": str(saved)})[
        "__interrupt__"
    ]
    assert pause.value["estimate"]["calls"] == 120
    assert "no answer" in invoke(model, Command(resume="maybe"))["__interrupt__"][0].value["error"]
    assert not model.calls

    paused = invoke(model, Command(resume="accept"))
    question = paused["__interrupt__"][0].value
    assert (question["verdict"], paused["policy"], saved.exists()) == ("improved", None, False)
    assert question["sites"][0]["after"].count("Ticket") > question["sites"][0]["before"].count("Ticket")

    result = invoke(model, Command(resume="accept"))
    assert_as_unbroken(result, model, unbroken)
    assert Policy.load(saved, embeddings=WordEmbeddings()).packed() == result["policy"]
    assert (saved / "report.html").exists()


@pytest.mark.parametrize("pause", ["confirm", "review"])
def test_a_rejection_ends_the_run_with_nothing_handed_back_or_saved(pause, invoke, tmp_path):
    model = desk()
    invoke(model, {**INPUT, pause: True, "save_to": str(tmp_path / "saved")})
    result = invoke(model, Command(resume="reject"))
    assert (result["finished"], result["policy"], (tmp_path / "saved").exists()) == (True, None, False)
    assert bool(model.calls) == bool(result["report"]) == (pause == "review")


def test_an_untouched_call_is_not_put_up_for_review(invoke):
    result = invoke(desk(alone=1, helped=1), {**INPUT, "review": True})
    assert result["finished"]
    assert not Policy.load(result["policy"], embeddings=WordEmbeddings()).is_edited


def test_a_thread_goes_on_only_with_its_own_model_and_program(invoke):
    model = failing_after(30)
    with pytest.raises(RunStoppedError):
        invoke(model, {**INPUT, "max_concurrency": 1})
    other = FunctionModel(reply=desk().reply, model_name="other")
    with pytest.raises(UsageError, match="different model"):
        invoke(other, None)
    with pytest.raises(UsageError, match="different program"):
        invoke(model, None, program=lambda llm: router(llm, "Guess."))
    assert not other.calls


@pytest.mark.parametrize("labels", [20, 0])
def test_it_routes_as_tune_does_across_a_stop(labels, invoke, tmp_path):
    def models(name="mini"):
        return {"mini": FunctionModel(reply=desk(alone=1).reply, model_name=name)}

    logs = [each.text for each in tickets(20, 100)]
    (tmp_path / "logs.csv").write_text("\n".join(["question", *logs]))
    budget = Budget(
        calls=90, prices=Prices(input=9, output=9), prices_by_model={"mini": Prices(input=1, output=1)}
    )
    options = {"budget": budget, "max_loss": 0.1, "change": "model", "max_concurrency": 1}
    run = tuned(alone := desk(alone=1), tickets(labels), models=models(), unlabelled=logs, **options)
    assert run.policy.models == {"mini"}

    model = failing_after(15, alone=1)
    given = {"unlabelled": logs} if labels else {"unlabelled_file": str(tmp_path / "logs.csv")}
    with pytest.raises(RunStoppedError, match="No credit"):
        invoke(model, {"examples": tickets(labels), **given, **options}, models=models())
    model.metadata["credit"] = 1000
    with pytest.raises(UsageError, match="different models"):
        invoke(model, None, models=models("another"))
    assert_as_unbroken(invoke(model, None, models=models()), model, (run, requests(alone)))


def test_the_form_gives_the_system_message_and_the_options():
    model, system = desk(), f"{SYSTEM} Never {{guess}}."
    given = {
        **INPUT,
        "system": system,
        "change": ["prompt"],
        "test_examples": tickets(10, 100),
        "reward": "rule",
    }
    report = graph_of(model, program=None).invoke(given)["report"]
    assert model.calls[0][0][0].text == system
    kinds = {change["kind"] for change in report["changes"]}
    assert (report["method"], kinds) == ("held_out", {"rule", "reset"})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs `examples`"),
        ({**INPUT, "data_file": "a.csv"}, "not both"),
        ({"unlabelled": ["Why?"], "unlabelled_file": "a.csv"}, "not both"),
        ({**INPUT, "change": "model"}, "needs other models"),
        ({**INPUT, "change": ["weights"]}, "change"),
        ({**INPUT, "system": "Be kind."}, "program of its own"),
    ],
)
def test_bad_input_is_named_before_any_call(given, message):
    model = desk()
    with pytest.raises(UsageError, match=message):
        graph_of(model).invoke(given)
    assert not model.calls
