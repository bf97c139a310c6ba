"""A run moves between machines that share nothing but a real PostgreSQL."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from langchain_adareason import create_adv_cot_graph
from tests.support.advice_world import advice_world
from tests.support.runs import CONCURRENCY, responder, run_graph, start
from tests.support.world import topic_examples


@pytest.fixture(scope="module")
def database():
    found = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server is not installed.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        call("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        call("pg_ctl", "-w", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F", "start")
        yield f"postgresql://tester@127.0.0.1:{port}/postgres"
        call("pg_ctl", "-m", "immediate", "stop")


def test_a_run_killed_in_one_process_is_finished_in_another(database, server, tmp_path):
    respond = server.respond = responder("optimize")
    expected, requests = run_graph(server.url, InMemorySaver()), len(server.requests)
    server.requests.clear()

    first = start("postgres", server.url, database, cwd=tmp_path)
    server.respond = lambda body: (len(server.requests) >= 30 and first.kill()) or respond(body)
    first.communicate()
    assert first.returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == []

    server.respond = respond
    output, errors = start("postgres", server.url, database, cwd=tmp_path).communicate()
    assert output, errors
    result = json.loads(output)
    assert (result["prompts"], result["report"]["gain"]) == (expected["prompts"], expected["report"]["gain"])
    assert 0 < len(server.requests) - requests <= result["report"]["spend"]["lost_calls"] <= CONCURRENCY


async def test_the_async_checkpointer_works_too(database):
    async with AsyncPostgresSaver.from_conn_string(database) as saver:
        await saver.setup()
        graph = create_adv_cot_graph(advice_world(), checkpointer=saver)
        result = await graph.ainvoke(
            {"examples": topic_examples(100)}, {"configurable": {"thread_id": "async"}}
        )
    assert result["report"]["verdict"] == "improved"
