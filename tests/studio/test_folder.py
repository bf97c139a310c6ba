"""A graph with a folder touches nothing outside it, and quotes nothing from there."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_adareason import Policy, Prompts, create_adv_cot_graph, create_tuning_graph
from langchain_adareason.errors import UsageError
from langchain_adareason.studio.agent import create_studio_agent
from langchain_adareason.studio.answer import create_answer_graph
from tests.support.advice_world import advice_world
from tests.support.helpdesk import desk, tickets
from tests.support.world import WordEmbeddings, topic_examples

SECRET = '{"password": "hunter2"}'
ROWS = {"examples": topic_examples(20), "budget": {"calls": 40}}
NAMED = "openai:test-model"
USES = {
    "tune reads": lambda path: (create_tuning_graph, {"data_file": path}, {}),
    "tune saves": lambda path: (create_tuning_graph, {**ROWS, "save_to": path}, {}),
    "tune's model": lambda path: (create_tuning_graph, ROWS, {"proposer": f"local:{path}"}),
    "tune's logs": lambda path: (create_tuning_graph, {"unlabelled_file": path}, {}),
    "tune's other models": lambda path: (create_tuning_graph, ROWS, {"models": {"mini": f"local:{path}"}}),
    "adv-CoT reads": lambda path: (create_adv_cot_graph, {"data_file": path}, {}),
    "adv-CoT saves": lambda path: (create_adv_cot_graph, {**ROWS, "save_to": path}, {}),
    "adv-CoT's model": lambda path: (create_adv_cot_graph, ROWS, {"modifier": f"local:{path}"}),
    "answer reads": lambda path: (create_answer_graph, {"prompts_file": path}, {}),
    "answer's model": lambda path: (create_answer_graph, {"paths": 1}, {"verifier": f"local:{path}"}),
    "agent reads": lambda path: (create_studio_agent, {"messages": []}, {"policy": path}),
    "agent's other models": lambda path: (
        create_studio_agent,
        {"messages": []},
        {"models": {"m": f"local:{path}"}},
    ),
    "agent's model": lambda path: (create_studio_agent, {"messages": []}, {"model": f"local:{path}"}),
}


@pytest.fixture
def folder(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / "served").mkdir()
    for path in (tmp_path / "mine.json", tmp_path / "served-too.json", folder / ".env", folder / "own.json"):
        path.write_text(SECRET)
    (folder / "link.json").symlink_to(tmp_path / "mine.json")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("use", USES)
def test_a_path_that_leads_outside_is_refused_before_any_call(use, folder, server):
    before = contents(folder.parent)
    outside = ["../mine.json", "../new.json", "../served-too.json", "link.json", "~/mine.json", "a\0.json"]
    for path in [*outside, str(folder.parent / "mine.json"), ".env"]:
        create, given, context = USES[use](path)
        with pytest.raises(UsageError, match="hidden" if path == ".env" else "not inside") as refusal:
            create(f"{NAMED}-{server.server_port}", folder=folder).invoke(given, context=context)
        assert "password" not in str(refusal.value)
    assert contents(folder.parent) == before
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "message"), [("own.json", "other than prompts"), ("numpy.py", "end in .json")]
)
def test_prompts_replace_nothing_but_prompts(name, message, folder):
    before, model = contents(folder), advice_world()
    with pytest.raises(UsageError, match=message):
        create_adv_cot_graph(model, folder=folder).invoke({**ROWS, "save_to": name})
    assert (contents(folder), model.calls) == (before, [])


def test_paths_inside_work_whether_relative_or_absolute(folder):
    rows = (f"{example.question},{example.answer}" for example in topic_examples(20))
    (folder / "data.csv").write_text("\n".join(["question,answer", *rows]))
    Prompts().save(folder / "out" / "prompts.json")
    given = {
        "data_file": "data.csv",
        "budget": {"calls": 60},
        "save_to": str(folder / "out" / "prompts.json"),
    }
    result = create_adv_cot_graph(advice_world(), folder=folder).invoke({**given, "instruction": "Count."})
    assert Prompts.load(folder / "out") == Prompts(**result["prompts"]) != Prompts()


def test_a_path_is_checked_again_when_it_is_written(folder):
    graph = create_tuning_graph(
        desk(), checkpointer=InMemorySaver(), embeddings=WordEmbeddings(), folder=folder
    )
    config = {"configurable": {"thread_id": "1"}}
    graph.invoke(
        {"examples": tickets(12), "budget": {"calls": 24}, "confirm": True, "save_to": "out"}, config
    )
    (folder / "out").symlink_to(folder.parent)
    with pytest.raises(UsageError, match="not inside"):
        graph.invoke(Command(resume="accept"), config)
    (folder / "out").unlink()
    assert graph.invoke(None, config)["policy"] == Policy.load(folder / "out").packed()
