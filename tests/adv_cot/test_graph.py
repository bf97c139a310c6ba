import json

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from langchain_adareason import AdvCoT, Budget, create_adv_cot_graph, optimize_prompt
from langchain_adareason.errors import UsageError
from tests.support.advice_world import advice_world
from tests.support.runs import responder
from tests.support.world import topic_examples

pytestmark = pytest.mark.slow

INPUT = {"examples": topic_examples(100), "budget": Budget(calls=400), "seed": 0}
CONFIG = {"configurable": {"thread_id": "1"}}


def test_the_drawing_reads_like_the_papers_figure():
    edges = {(edge.source, edge.target) for edge in create_adv_cot_graph(advice_world()).get_graph().edges}
    assert edges == {
        ("__start__", "prepare"),
        ("prepare", "generator"),
        ("prepare", "confirm"),
        ("confirm", "generator"),
        ("confirm", "__end__"),
        ("generator", "generator"),
        ("generator", "discriminator"),
        ("discriminator", "proposer"),
        ("discriminator", "modifier"),
        ("discriminator", "generator"),
        ("discriminator", "review"),
        ("discriminator", "verifier"),
        ("proposer", "modifier"),
        ("modifier", "generator"),
        ("modifier", "discriminator"),
        ("review", "discriminator"),
        ("verifier", "__end__"),
    }


def test_the_graph_gives_what_optimize_prompt_does_also_with_no_checkpointer():
    model = advice_world()
    result = create_adv_cot_graph(model).invoke(INPUT)
    assert result["finished"]
    assert (
        AdvCoT(model=model, prompts=result["prompts"]).prompts
        == optimize_prompt(model, INPUT["examples"]).prompts
    )


def test_optimize_prompt_runs_inside_a_runnable_with_its_low_recursion_limit():
    chain = RunnableLambda(lambda examples: optimize_prompt(advice_world(), examples, objective="paper"))
    assert len(chain.invoke(INPUT["examples"]).report.losses) == 3


def test_state_is_plain_json_with_no_key_and_streaming_keeps_log_probabilities(server, tmp_path):
    server.respond = responder("optimize")
    with SqliteSaver.from_conn_string(tmp_path / "run.db") as saver:
        graph = create_adv_cot_graph(server.openai(api_key="sk-secret"), checkpointer=saver)
        given = {**INPUT, "budget": {"calls": 150}}
        events = [event for mode, event in graph.stream(given, CONFIG, stream_mode=["custom", "messages"])]
        state = graph.get_state(CONFIG).values
    assert json.loads(json.dumps(state)) == state
    assert state["report"]["confidence_from"] == ["logprobs"]
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.iterdir())
    assert {event["node"] for event in events} == {
        "generator",
        "discriminator",
        "proposer",
        "modifier",
        "verifier",
    }
    assert [e["proposal"] for e in events if "proposal" in e] == state["prompts"]["history"]
    assert events[-1]["calls"] == len(server.requests)


@pytest.mark.parametrize(
    ("answer", "status", "text"),
    [
        ("accept", "kept", "Watch the units"),
        ("reject", "dropped", "step by step"),
        ({"instruction": "My own words."}, "kept", "My own words."),
    ],
)
async def test_a_person_accepts_edits_or_rejects_a_candidate_from_a_new_process(
    tmp_path, answer, status, text
):
    async def invoke(given):
        async with AsyncSqliteSaver.from_conn_string(tmp_path / "run.db") as saver:
            return await create_adv_cot_graph(advice_world(), checkpointer=saver).ainvoke(given, CONFIG)

    paused = await invoke({**INPUT, "review": True, "rounds": 1, "candidates": 1, "parts": "instruction"})
    assert "Watch the units" in paused["__interrupt__"][0].value["candidate"]["instruction"]
    asked_again = await invoke(Command(resume="maybe"))
    assert "no answer" in asked_again["__interrupt__"][0].value["error"]
    prompts = (await invoke(Command(resume=answer)))["prompts"]
    assert (prompts["history"][-1]["status"], text in prompts["generator"]["instruction"]) == (status, True)


def test_optimize_prompt_takes_a_reviewer():
    run = optimize_prompt(advice_world(), INPUT["examples"], review=lambda question: "reject")
    assert run.prompts.instruction == run.report.instruction_before
    assert any(proposal.reason.endswith("rejected in review") for proposal in run.prompts.history)


@pytest.mark.parametrize("answer", [True, None, "yes", {"instruction": 5}])
def test_a_reviewer_that_repeats_an_unusable_answer_is_not_asked_for_ever(answer):
    answers = iter([answer] * 5)
    with pytest.raises(UsageError, match="`review` gave"):
        optimize_prompt(advice_world(), INPUT["examples"], review=lambda question: next(answers))


def test_a_reviewer_may_correct_its_answer():
    run = optimize_prompt(
        advice_world(), INPUT["examples"], review=lambda question: "accept" if "error" in question else "yes"
    )
    assert any(proposal.reason.endswith("accepted in review") for proposal in run.prompts.history)


def test_a_reviewer_that_is_no_function_is_refused_before_any_call():
    model = advice_world()
    with pytest.raises(UsageError, match="`review` must be a function"):
        optimize_prompt(model, INPUT["examples"], review=True)
    assert not model.calls


def test_a_reviewers_own_demonstration_is_not_checked_against_another_example():
    mine = {"demonstrations": [{"input": "Case 900: count the pears?", "output": "Answer: 900"}]}
    run = optimize_prompt(advice_world(), INPUT["examples"], review=lambda question: mine, rounds=2)
    reasons = {p.reason for p in run.learned.history if (p.side, p.part) == ("generator", "demonstrations")}
    assert reasons == {"its answer cannot be checked, since it is from no example"}


def test_a_run_forks_from_an_earlier_checkpoint_and_pays_only_for_what_is_new():
    model = advice_world()
    graph = create_adv_cot_graph(model, checkpointer=InMemorySaver())
    first = graph.invoke(INPUT, CONFIG)
    history = graph.get_state_history(CONFIG)
    early = [s for s in history if s.next == ("modifier",) and s.values["progress"]["feedback"]][-1]
    calls = len(model.calls)
    assert graph.invoke(None, early.config)["prompts"] == first["prompts"]
    assert len(model.calls) == calls

    progress = {**early.values["progress"], "feedback": "The instruction should say: Watch the moon."}
    forked = graph.invoke(None, graph.update_state(early.config, {"progress": progress}))
    assert any("Watch the moon" in proposal["text"] for proposal in forked["prompts"]["history"])
    assert len(model.calls) > calls
    assert forked["report"]["spend"]["calls"] <= 400


def test_after_a_stop_rule_raises_the_resumed_run_reaches_the_verifier():
    failures = [RuntimeError("once")]

    def stop_when(prompts):
        if failures:
            raise failures.pop()
        return any(proposal.status == "kept" for proposal in prompts.history)

    graph = create_adv_cot_graph(advice_world(), checkpointer=InMemorySaver(), stop_when=stop_when)
    with pytest.raises(RuntimeError, match="once"):
        graph.invoke(INPUT, CONFIG)
    assert not graph.get_state(CONFIG).values["finished"]
    result = graph.invoke(None, CONFIG)
    assert (result["finished"], result["report"]["kept_proposals"]) == (True, 1)


def test_resuming_a_thread_with_another_model_is_refused():
    saver, other = InMemorySaver(), advice_world()
    create_adv_cot_graph(advice_world(), checkpointer=saver).invoke(
        INPUT, CONFIG, interrupt_before=["proposer"]
    )
    other.model_name = "other"
    with pytest.raises(UsageError, match="different model"):
        create_adv_cot_graph(other, checkpointer=saver).invoke(None, CONFIG)


def test_new_input_on_a_finished_thread_starts_afresh():
    graph = create_adv_cot_graph(advice_world(), checkpointer=InMemorySaver())
    graph.invoke({**INPUT, "objective": "adv-icl", "rounds": 1}, CONFIG)
    with pytest.raises(UsageError):
        graph.invoke({**INPUT, "frozen": ["x"]}, CONFIG)
    assert graph.invoke(INPUT, CONFIG) == create_adv_cot_graph(advice_world()).invoke(INPUT)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs `examples`"),
        ({**INPUT, "seed": "zz"}, "seed"),
        ({**INPUT, "frozen": ["x"]}, "not in the instruction"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        create_adv_cot_graph(advice_world()).invoke(given)


def test_a_checkpoint_does_not_grow_with_the_history():
    graph = create_adv_cot_graph(advice_world(with_advice=0.35), checkpointer=InMemorySaver())
    given = {**INPUT, "rounds": 12, "parts": "instruction", "budget": {"calls": 1500}}
    history = graph.invoke(given, CONFIG)["prompts"]["history"]
    _, *steps = (state.values.get("progress") for state in graph.get_state_history(CONFIG))
    assert max(len(json.dumps(step)) for step in steps) < len(json.dumps(history)) / 2
