"""The real `langgraph dev` on loopback, with its blocking-call check on."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import pytest
from blockbuster import blockbuster_ctx
from langchain_core.messages import convert_to_messages
from langgraph_sdk import get_sync_client

from langchain_adareason import Budget, Policy, Prompts, atrain_policy
from tests.support.helpdesk import SYSTEM, desk, tickets
from tests.support.runs import responder
from tests.support.server import LoopbackServer, prompt_of, tool_call
from tests.support.world import WordEmbeddings, opposite_needs, topic_examples, world

ROOT = Path(__file__).parents[2]
HOSTED = {"model": "openai:test-model"}
TINY = {"model": "local:HuggingFaceTB/SmolLM2-135M-Instruct"}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def provider():
    with LoopbackServer() as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("studio")


@pytest.fixture(scope="module")
def client(provider, folder):
    shutil.copytree(ROOT / "graphs", folder / "graphs")
    shutil.copy(ROOT / "langgraph.json", folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {**os.environ, "OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "dummy"}
    command = [
        Path(sys.executable).with_name("langgraph"),
        "dev",
        "--no-browser",
        "--no-reload",
        "--port",
        str(port),
    ]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        sdk = get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None)
        for _ in range(600):
            assert process.poll() is None, (folder / "log").read_text()
            try:
                sdk.assistants.search()
                break
            except httpx.ConnectError:
                time.sleep(0.2)
        yield sdk
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_every_field_of_the_forms_has_a_description_and_needs_no_typing(client):
    assistants = {each["graph_id"]: each["assistant_id"] for each in client.assistants.search()}
    assert assistants.keys() == {"tune", "optimize_prompt", "answer", "agent"}
    for graph, assistant in assistants.items():
        schemas = client.assistants.get_schemas(assistant)
        for form in [schemas["context_schema"], *([] if graph == "agent" else [schemas["input_schema"]])]:
            assert not form.get("required")
            assert all(field["description"] for field in form["properties"].values())


def test_a_whole_run_from_a_data_file_with_an_interrupt_and_its_resume(client, provider, folder):
    provider.respond = responder("optimize")
    rows = (
        json.dumps({"question": example.question, "answer": example.answer})
        for example in topic_examples(100)
    )
    (folder / "data.jsonl").write_text("\n".join(rows))
    thread = client.threads.create()["thread_id"]
    given = {"data_file": "data.jsonl", "instruction": "Count with care.", "reward": "rule"}
    given |= {
        "review": True,
        "rounds": 1,
        "parts": "instruction",
        "save_to": str(folder / "new" / "p.json"),
    }
    paused = client.runs.wait(thread, "optimize_prompt", input=given, context=HOSTED)
    assert "Watch the units" in paused["__interrupt__"][0]["value"]["proposal"]["text"]
    # The context is not sent again, so the model must come from the run itself.
    result = client.runs.wait(thread, "optimize_prompt", command={"resume": "accept"})
    assert (result["finished"], result["report"]["verdict"]) == (True, "improved")
    assert result["report"]["confidence_from"] == ["logprobs"]
    assert "Watch the units" in Prompts.load(folder / "new" / "p.json").instruction


def test_tuning_is_approved_cancelled_resumed_and_reviewed(client, provider, folder):
    def respond(body):
        if len(provider.requests) == 30:
            is_under_way.set()
        if is_under_way.is_set() and not is_cancelled.is_set():
            time.sleep(0.5)
        return reply(convert_to_messages(body["messages"]), {})

    is_under_way, is_cancelled, reply = threading.Event(), threading.Event(), desk().reply
    provider.respond, provider.requests = respond, []
    examples, tests = ([each.model_dump() for each in part] for part in (tickets(40), tickets(20, 100)))
    given = {"examples": examples, "test_examples": tests, "system": SYSTEM, "budget": {"calls": 140}}
    given |= {"max_concurrency": 2, "confirm": True, "review": True, "save_to": "tickets"}
    thread, accept = client.threads.create()["thread_id"], {"resume": "accept"}
    paused = client.runs.wait(thread, "tune", input=given, context=HOSTED)
    assert (paused["__interrupt__"][0]["value"]["estimate"]["calls"], provider.requests) == (140, [])

    run = client.runs.create(thread, "tune", command=accept)
    assert is_under_way.wait(120)
    client.runs.cancel(thread, run["run_id"], wait=True)
    time.sleep(1.5)
    assert len(provider.requests) < 38
    is_cancelled.set()

    paused = client.runs.wait(thread, "tune", input=None)
    assert paused["__interrupt__"][0]["value"]["verdict"] == "improved"
    result = client.runs.wait(thread, "tune", command=accept)
    assert result["report"]["spend"]["calls"] == len(provider.requests) <= 140
    assert Policy.load(result["policy"]).fingerprint == Policy.load(folder / "tickets").fingerprint


def test_tuning_routes_to_a_model_that_the_context_names(client, provider):
    reply = desk(alone=1).reply
    provider.respond, provider.requests = lambda body: reply(convert_to_messages(body["messages"]), {}), []
    prices = {"prices": {"input": 9, "output": 9}, "prices_by_model": {"mini": {"input": 1, "output": 1}}}
    given = {"unlabelled": [each.text for each in tickets(20)], "budget": {"calls": 50, **prices}}
    given |= {"max_loss": 0.1, "change": "model", "confirm": True}
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "tune", input=given, context={**HOSTED, "models": {"mini": "openai:small"}})
    result = client.runs.wait(thread, "tune", command={"resume": "accept"})
    assert {body["model"] for body in provider.requests} == {"test-model", "small"}
    assert Policy.load(result["policy"]).models == {"mini"}


@pytest.mark.parametrize(
    ("graph", "given", "context"),
    [
        ("tune", {"data_file": "../mine.json"}, {}),
        ("optimize_prompt", {"save_to": "../mine.json"}, {}),
        ("answer", {"prompts_file": "../mine.json"}, {}),
        ("agent", {"messages": []}, {"policy": ".."}),
    ],
)
def test_each_graph_keeps_to_the_servers_folder(graph, given, context, client):
    with pytest.raises(Exception, match="not inside the graph's folder"):
        client.runs.wait(None, graph, input=given, context={**HOSTED, **context})


async def test_training_in_async_code_passes_the_servers_blocking_call_check(tmp_path):
    rows = (f"{example.question},{example.answer}" for example in topic_examples(40))
    (tmp_path / "data.csv").write_text("\n".join(["question,answer", *rows]))
    options = {
        "embeddings": WordEmbeddings(),
        "budget": Budget(calls=100),
        "run_dir": tmp_path / "new" / "run",
    }
    with blockbuster_ctx():
        await atrain_policy(world(opposite_needs), tmp_path / "data.csv", **options)
    assert Policy.load(tmp_path / "new" / "run").about.model == "FunctionModel:simulated"


@pytest.mark.parametrize("graph", ["tune", "optimize_prompt"])
def test_an_empty_form_runs_on_the_demo_set(graph, client, provider):
    provider.respond = lambda body: "Answer: yes"
    result = client.runs.wait(None, graph, input={}, context=HOSTED)
    assert 0 < result["report"]["spend"]["calls"] <= 120


def test_answering_with_verification(client, provider):
    provider.respond = responder("optimize")
    result = client.runs.wait(None, "answer", input={"question": "Case 5: how many?"}, context=HOSTED)
    assert (len(result["confidences"]), result["confidence_from"]) == (3, ["logprobs"])
    assert result["answer"] in result["replies"]


def test_the_agent_calls_its_tool_under_a_saved_policy(client, provider, folder):
    def respond(body):
        last = body["messages"][-1]
        return (
            last["content"]
            if last["role"] == "tool"
            else tool_call("calculate", left=12, operation="*", right=7)
        )

    provider.respond = respond
    Policy.fixed("Mind the policy.").save(folder / "fixed")
    result = client.runs.wait(None, "agent", input={"messages": []}, context={**HOSTED, "policy": "fixed"})
    assert result["messages"][-1]["content"] == "84.0"
    assert prompt_of(provider.requests[-1]) == "What is 12 times 7?\n\nMind the policy."


@pytest.mark.slow
def test_the_local_model_needs_no_key_and_does_not_block_the_server(client):
    given = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}
    reply = client.runs.wait(None, "agent", input=given, context=TINY)["messages"][-1]
    assert "Paris" in reply["content"]
    assert reply["response_metadata"]["adareason"]["applied"] == {"temperature": 0.0}
