"""A run moves between machines that share nothing but a real PostgreSQL."""

import json
import signal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from langchain_adareason import create_adv_cot_graph
from tests.support.advice_world import advice_world
from tests.support.runs import CONCURRENCY, responder, run_graph, start
from tests.support.world import topic_examples

pytestmark = pytest.mark.slow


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
