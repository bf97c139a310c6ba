"""Agents and conversations on the command line."""

import json
from pathlib import Path

import pytest

from tests.support.orders import orders, respond
from tests.support.world import WordEmbeddings

MODEL = ("--model", "openai:test-model")
AGENT = '''
from langchain.agents import create_agent

RESULTS = {"track": lambda order: f"{order} is in Oslo"}

def cancel(order: int) -> str:
    """Cancel an order."""
    raise SystemError

def track(order: int) -> str:
    """Say where an order is."""
    raise SystemError

def program(llm):
    return create_agent(llm, [cancel, track])
'''


@pytest.fixture(autouse=True)
def _shop(adareason, server, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("langchain_adareason.graph.setup.default_embeddings", lambda *_: WordEmbeddings())
    server.respond = respond
    Path("shop_agent.py").write_text(AGENT)


def write(rows):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.slow
@pytest.mark.parametrize("command", [("tune", "--no-redact"), ("evaluate", "--method", "bare")])
def test_results_stand_in_for_tools(command, adareason, server):
    write({"question": each.question, "tool_calls": each.tool_calls} for each in orders())
    arguments = (*command, "rows.jsonl", *MODEL, "--program", "shop_agent:program", "--max-calls", "60")
    arguments += ("--tool-result", "cancel=called off")
    assert "would run track" in " ".join(adareason(*arguments, code=2).split())
    assert not server.requests
    adareason(*arguments, "--tool-results", "shop_agent:RESULTS")
    assert {"called off", "1 is in Oslo"} <= {body["messages"][-1]["content"] for body in server.requests}


@pytest.mark.parametrize("command", [("tune",), ("evaluate", "--method", "bare")])
def test_a_system_message_goes_before_the_whole_conversation(command, adareason, server):
    turns = [("user", "Lamp {} broke."), ("assistant", "Refund it?"), ("user", "Yes."), ("assistant", "Yes.")]
    write(
        {"messages": [{"role": role, "content": text.format(n)} for role, text in turns]} for n in range(12)
    )
    adareason(*command, "rows.jsonl", *MODEL, "--system", "Be brief.", "--max-calls", "40")
    sent = [[each["content"] for each in body["messages"]] for body in server.requests]
    assert ["Be brief.", "Lamp 3 broke.", "Refund it?", "Yes."] in sent
