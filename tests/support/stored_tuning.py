"""How what `tune` stored in tests/fixtures/9b9c607 is used. The release did just the same, so none of it may change."""

import json
import random
import re
from functools import partial
from typing import Literal

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from pydantic import BaseModel

from langchain_adareason import (
    AdaReasoner,
    AdaReasonerMiddleware,
    Budget,
    Example,
    Policy,
    Prices,
    create_tuning_graph,
    evaluate,
    train_policy,
    tune,
)
from tests.support import stored_runs
from tests.support.server import prompt_of, tool_call
from tests.support.stored_runs import StoredRun, compared, judged, reported
from tests.support.world import WordEmbeddings

MISTAKE = "When a note says yeast, reply till."
SYSTEM = f"You sort notes for a bakery. {MISTAKE} Name one counter."
OTHER_SYSTEM = SYSTEM.replace("Name one counter.", "Name one shelf, and be kind.")
COUNTERS = {
    "bread": ["rye", "loaf", "crust", "yeast", "spelt"],
    "cakes": ["icing", "sponge", "candles", "tier", "cream"],
    "till": ["change", "receipt", "coins", "card", "float"],
}
_FILLERS = ["please", "today", "again", "thanks", "hello", "soon"]
QUESTIONS = [
    "Note 501 rye crust loaf thanks",
    "Note 502 icing coins yeast hello",
    "Note 503 wedding {order} card",
    "Note 1 sponge",
]


def notes(count, start=0):
    """Every fourth is about a wedding, which is for `cakes` whatever else it says."""
    examples = []
    for number in range(start, start + count):
        draw, counter = random.Random(number), list(COUNTERS)[number % 3]
        words = [*draw.sample(COUNTERS[counter], 3), draw.choice(_FILLERS)] + ["wedding"] * (number % 4 == 0)
        answer = "cakes" if "wedding" in words else counter
        examples.append(Example(question=f"Note {number} {' '.join(words)}", answer=answer, id=f"n{number}"))
    return examples


def in_thai(examples):
    opening = "กรุณาช่วยบอกหน่อยว่าข้อความนี้ควรส่งไปที่เคาน์เตอร์ไหนของร้านขนมปัง"
    return [each.model_copy(update={"question": f"{opening} {each.question}"}) for each in examples]


def _usual(text):
    return max(COUNTERS, key=lambda counter: sum(word in text for word in COUNTERS[counter]))


def respond(body):
    """Right once it is shown examples, or where a rule says so. The reply depends only on the request."""
    messages, prompt = body["messages"], prompt_of(body)
    everything, system = json.dumps(messages), messages[0]["content"]
    if not (seen := re.findall(r"Note \d+[ a-z]*", everything)):
        return stored_runs.respond(body)
    question = seen[-1]
    if body["model"] == "proposer":
        if not any("wedding" in each for each in seen):
            return f"Rule: When a note says yeast, reply bread.\nReplaces: {MISTAKE}"
        return "Rule: When a note says wedding, reply cakes."
    if system.startswith("Shorten"):
        return f"{question} in short"
    if messages[-1]["role"] == "tool":
        return messages[-1]["content"]
    right = "cakes" if "wedding" in question else _usual(question)
    if body["model"] == "reader":
        rules = re.findall(r"says (\w+), reply (\w+)", system)[::-1]
        return next((counter for word, counter in rules if word in question), _usual(question))
    is_able = len(set(seen)) > 1 or "again" in prompt or body["model"] in {"dear", "cheap"}
    answer = right if is_able else next(counter for counter in COUNTERS if counter != right)
    tools = [each["function"]["name"] for each in body.get("tools", ())]
    if "find_counter" in tools:
        return tool_call("find_counter", note=question) if is_able else "unsure"
    return tool_call("Sorted", counter=answer) if tools else answer


class Sorted(BaseModel):
    """Where a note goes."""

    counter: Literal["bread", "cakes", "till"]


@tool
def find_counter(note: str) -> str:
    """The counter for a note."""
    return "cakes" if "wedding" in note else _usual(note)


def _prompt(system, human="Sort this: {question}"):
    return ChatPromptTemplate([("system", system), ("human", human)])


def chain(llm, system=SYSTEM):
    return _prompt(system) | llm | StrOutputParser()


def structured(llm, system=SYSTEM):
    return _prompt(system) | llm.with_structured_output(Sorted, method="function_calling")


def two_prompts(llm, system=SYSTEM):
    shorten = _prompt("Shorten the note.", "{question}") | llm
    sort = _prompt(system, "In short: {short}") | llm | StrOutputParser()
    return RunnablePassthrough.assign(short=shorten | StrOutputParser()) | sort


def agent(llm, system=SYSTEM, middleware=()):
    return create_agent(llm, [find_counter], system_prompt=system, middleware=middleware)


POLICIES = {
    "hints": (chain, "test-model"),
    "fixed-as-text": (chain, "test-model"),
    "rules": (chain, "reader"),
    "corrections": (chain, "test-model"),
    "structured": (structured, "test-model"),
    "agent": (agent, "test-model"),
    "two-sites": (two_prompts, "test-model"),
    "route": (chain, "dear"),
    "untouched": (chain, "dear"),
}
"""The program and the model of each."""
CHATS = ["hints", "fixed-as-text", "rules"]


def served(server, name, path):
    policy = Policy.load(path, embeddings=WordEmbeddings())
    models = {other: server.openai(other) for other in policy.models}
    return AdaReasoner(model=server.openai(POLICIES[name][1]), models=models, policy=policy)


def requests_of(server, program):
    """What the program sends for each question."""
    sent = []
    for question in QUESTIONS:
        server.requests.clear()
        program.invoke({"question": question, "messages": [("user", question)]})
        sent.append(list(server.requests))
    return sent


def use_policy(server, name, path):
    llm, program = served(server, name, path), POLICIES[name][0]
    sent = {"model": requests_of(server, program(llm))}
    if program is agent:
        sent["middleware"] = requests_of(
            server, agent(llm.model, SYSTEM, [AdaReasonerMiddleware(llm.policy)])
        )
    return sent


def chat(llm, questions, history=None):
    """The history, as a chat application keeps it, after these questions."""
    history = list(history or [SystemMessage(SYSTEM)])
    for question in questions:
        history.append(HumanMessage(f"Sort this: {question}"))
        history.append(llm.invoke(history))
    return history


def route_options(server):
    prices = {"prices": Prices(input=20, output=20), "prices_by_model": {"cheap": Prices(input=1, output=1)}}
    options = {"models": {"cheap": server.openai("cheap")}, "change": "model", "max_loss": 0.05}
    return {**options, "budget": Budget(calls=100, **prices)}


def tuned(server, name, rows=None, **options):
    program, model = POLICIES[name]
    defaults = {"embeddings": WordEmbeddings(), "proposer": server.openai("proposer"), "max_concurrency": 4}
    return tune(server.openai(model), rows or notes(24), program=program, **defaults | options)


def _what_it_serves(user, name, policy):
    """Those requests are no part of the run."""
    earlier = list(user.server.requests)
    policy.save(folder := user.folder.with_name("served"))
    sent = use_policy(user.server, name, folder)
    user.server.requests[:] = earlier
    return sent


def _tune(name, count, user, **options):
    rows = random.Random(1).sample(notes(count), count) if user.shuffles else notes(count)
    options |= route_options(user.server) if name == "route" else {}
    run = tuned(user.server, name, rows, run_dir=user.folder, **options)
    return {**reported(run.report), "serves": _what_it_serves(user, name, run.policy)}


def _evaluate(user):
    """The policy lies beside the run's folder."""
    llm = served(user.server, "hints", user.folder.with_name("policy"))
    methods = {"raw": chain(llm.model), "tuned": chain(llm)}
    return compared(evaluate(methods, notes(10, 100), **user.options(20)).model_dump())


def _train_in_thai(user):
    """With the default embedder, which was the same for every language."""
    run = train_policy(user.model, in_thai(notes(24)), program=chain, **user.options(72))
    return {**reported(run.report), "embedder": repr(run.learned)}


def _graph(user, leaves_at=None, embedder=WordEmbeddings, **form):
    user.folder.mkdir(exist_ok=True)
    given = {"examples": notes(24), "budget": {"calls": 70}, "max_concurrency": 4, **form}
    config = {"configurable": {"thread_id": "1"}}
    options = {
        "program": chain,
        "embeddings": embedder and embedder(),
        "proposer": user.server.openai("proposer"),
    }
    with SqliteSaver.from_conn_string(str(user.folder / "thread.sqlite")) as saver:
        graph = create_tuning_graph(user.model, checkpointer=saver, **options)
        saved = graph.get_state(config)
        first = Command(resume="accept") if saved.interrupts else None if saved.values else given
        state = graph.invoke(first, config, durability="sync")
        while "__interrupt__" in state:
            if graph.get_state(config).next == (leaves_at,):
                return None
            state = graph.invoke(Command(resume="accept"), config, durability="sync")
    if embedder is None:
        return {**judged(state["report"]), "embedder": repr(Policy.load(state["policy"]))}
    policy = Policy.load(state["policy"], embeddings=WordEmbeddings())
    return {**judged(state["report"]), "serves": _what_it_serves(user, "hints", policy)}


RUNS = {
    "tune": StoredRun(partial(_tune, "hints", 24, budget=Budget(calls=70)), 70, 0.6),
    "tune-rules": StoredRun(partial(_tune, "rules", 48, budget=Budget(calls=160), change="prompt"), 160, 0.6),
    "tune-structured": StoredRun(partial(_tune, "structured", 24, budget=Budget(calls=70)), 70, 0.6),
    "tune-route": StoredRun(partial(_tune, "route", 40), 100, 0.7),
    "evaluate-tuned": StoredRun(_evaluate, 20, 0.7),
    "graph-at-confirm": StoredRun(partial(_graph, confirm=True, review=True), 70, None),
    "graph-in-search": StoredRun(_graph, 70, 0.6),
    "graph-at-review": StoredRun(partial(_graph, confirm=True, review=True), 70, None),
    "graph-in-thai-at-review": StoredRun(
        partial(_graph, embedder=None, examples=in_thai(notes(24)), review=True), 70, None
    ),
    "train-in-thai": StoredRun(_train_in_thai, 72),
    **{name: stored_runs.RUNS[name] for name in ("train-judged", "optimize-default", "evaluate", "auto-cot")},
}
