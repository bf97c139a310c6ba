"""Either optimiser against a loopback server, in this process or, as a script, in one that can be killed."""

import json
import os
import subprocess
import sys
from pathlib import Path

from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI

from langchain_adareason import Budget, create_adv_cot_graph, optimize_prompt, train_policy
from tests.support.advice_world import advice_reply
from tests.support.server import prompt_of
from tests.support.world import WordEmbeddings, answer_with, opposite_needs, strategy_space, topic_examples

CONCURRENCY = 4
CALLS = 120


def responder(optimiser):
    """A reply that depends only on the request."""
    if optimiser == "train":
        return lambda body: answer_with(opposite_needs(prompt_of(body)), prompt_of(body))
    reply = advice_reply()

    def respond(body):
        message = reply(convert_to_messages(body["messages"]), body)
        return message if isinstance(message, str) else {"content": message.text, **message.response_metadata}

    return respond


def run(optimiser, url, run_dir=None, *, examples=None, model_name="test-model", timeout=None, **options):
    model = ChatOpenAI(
        model=model_name, base_url=f"{url}/v1", api_key="dummy", max_retries=0, timeout=timeout
    )
    options = {"budget": Budget(calls=CALLS), "max_concurrency": CONCURRENCY, "run_dir": run_dir, **options}
    examples = examples or topic_examples(40)
    if optimiser == "train":
        return train_policy(model, examples, space=strategy_space(4), embeddings=WordEmbeddings(), **options)
    return optimize_prompt(model, examples, batch_size=6, **options)


def result_of(finished):
    """What must not depend on faults, kills or timing."""
    learned = finished.learned
    report = finished.report.model_dump(
        mode="json", exclude={"pairs": True, "spend": {"retries", "lost_calls", "reused_calls"}}
    )
    return [getattr(learned, "fingerprint", None) or learned.model_dump(mode="json"), report]


def start(*arguments, cwd=None):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "tests.support.runs", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(root)}
    return subprocess.Popen(
        command, cwd=cwd or root, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def run_graph(url, checkpointer):
    """Start the thread's run, or resume it."""
    model = ChatOpenAI(model="test-model", base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    graph, config = (
        create_adv_cot_graph(model, checkpointer=checkpointer),
        {"configurable": {"thread_id": "1"}},
    )
    given = {
        "examples": topic_examples(40),
        "budget": {"calls": CALLS},
        "batch_size": 6,
        "max_concurrency": CONCURRENCY,
    }
    return graph.invoke(None if graph.get_state(config).values else given, config, durability="sync")


if __name__ == "__main__":
    which, address, place = sys.argv[1:]
    if which == "postgres":
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(place) as saver:
            saver.setup()
            sys.stdout.write(json.dumps(run_graph(address, saver)))
    else:
        run(which, address, place)
