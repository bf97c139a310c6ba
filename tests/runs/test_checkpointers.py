"""A trial has no past, and leaves none in the user's checkpointer."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langchain_adareason import aevaluate, evaluate
from tests.support.orders import Shop, orders

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RESULTS = {"cancel": "cancelled", "track": "in Oslo"}
THREAD = {"configurable": {"thread_id": "mine"}}


def on_its_own_thread(agent):
    return lambda text: agent.invoke({"messages": [("user", text)]}, THREAD)


@pytest.mark.slow
@pytest.mark.parametrize(
    "around", [lambda agent: agent, lambda agent: agent.with_config(THREAD), on_its_own_thread]
)
def test_an_agent_with_a_checkpointer_tunes(around, server):
    shop = Shop(server)
    with SqliteSaver.from_conn_string(":memory:") as saver:
        shop.agent(shop.model, checkpointer=saver).invoke({"messages": [("user", "My secret")]}, THREAD)
        kept = list(saver.list(None))
        server.requests.clear()
        run = shop.tune(lambda llm: around(shop.agent(llm, checkpointer=saver)), tool_results=RESULTS)
        assert list(saver.list(None)) == kept
    assert run.report.before.accuracy.value == 1
    assert {len(body["messages"]) for body in server.requests[:12]} == {1, 3}
    assert "My secret" not in str(server.requests)


async def test_a_finished_agent_keeps_its_checkpointer(server):
    shop, saver = Shop(server), InMemorySaver()
    agent = shop.agent(shop.model, checkpointer=saver)
    own = agent.checkpointer
    results = await aevaluate({"agent": agent}, orders(4))
    assert results.methods["agent"].overall.accuracy.value == 1
    assert (agent.checkpointer, list(saver.list(None))) == (own, [])


@pytest.mark.parametrize(
    ("options", "output"),
    [({}, 'cancel({"order": 0})'), ({"tool_results": RESULTS}, 'cancel({"order": 0})\ncancelled')],
)
def test_a_call_that_awaits_approval_was_made_and_only_a_stand_in_is_approved(options, output, server):
    shop = Shop(server)
    middleware = [HumanInTheLoopMiddleware({"cancel": True})]
    agent = shop.agent(shop.model, checkpointer=InMemorySaver(), middleware=middleware)
    outcome = evaluate({"agent": agent}, orders(1), **options).rows[0].outcomes["agent"]
    assert (outcome.score, outcome.output, shop.ran) == (1, output, [])
