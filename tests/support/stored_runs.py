"""The runs in tests/fixtures/98084f2. The release made them with these calls, so none of them may change."""

import contextlib
import hashlib
import io
import json
import os
import random
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langchain_adareason import Budget, create_adv_cot_graph, evaluate, optimize_prompt, train_policy
from langchain_adareason.baselines import auto_cot, self_consistency
from langchain_adareason.cli import main
from langchain_adareason.errors import RunStoppedError
from langchain_adareason.rewards import JudgeReward
from tests.support.runs import responder
from tests.support.server import LoopbackServer, prompt_of
from tests.support.world import WordEmbeddings, answer_with, method_in, strategy_space, topic_examples

WRONG_MODEL, WRONG_HINT = "careless-model", "Miscount."
"""With either of these, every answer is wrong."""

_by_advice = responder("optimize")


def _by_method(body):
    """Each topic has its own best method, by so much that a tiny run finds it."""
    prompt = prompt_of(body)
    best, second = (1, 2) if "count the orchard" in prompt else (2, 1)
    return answer_with({best: 1.0, second: 0.7}.get(method_in(prompt), 0.1), prompt)


def respond(body):
    """Plays every role. The reply depends only on the request."""
    prompt, first = prompt_of(body), body["messages"][0]["content"]
    cases = re.findall(r"Case (\d+):", prompt)
    if body["model"] == "judge":
        return f"Compared.\nVerdict: {'' if cases[0] in re.findall(r'Answer: ([0-9]+)', prompt) else 'in'}correct"
    if "Riddle" in prompt:
        return "Who can say? Perhaps nobody at all can say what it is, or why that should be so"
    reply = _by_advice(body) if method_in(prompt) is None else _by_method(body)
    if body["model"] == WRONG_MODEL or WRONG_HINT in first:
        return re.sub(r"Answer: \d+", "Answer: 9999", reply) if isinstance(reply, str) else reply
    return reply


def digest(body):
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:16]


def command_line(server, *arguments):
    """Runs `adareason ... --json` against the server, and returns what it printed."""
    environment = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "dummy"}
    out, errors = io.StringIO(), io.StringIO()
    with (
        patch.dict(os.environ, environment),
        patch.object(sys, "argv", ["adareason", *map(str, arguments), "--json"]),
        warnings.catch_warnings(),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
    ):
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise (RunStoppedError if stop.code == 1 else AssertionError)(errors.getvalue()) from None
    return json.loads(out.getvalue())


def write_rows(path, examples):
    rows = [json.dumps({"id": e.id, "question": e.question, "answer": e.answer}) for e in examples]
    path.write_text("\n".join(rows))
    return path


@dataclass
class User:
    """What someone brings to a run."""

    server: LoopbackServer
    folder: Path
    shuffles: bool = False
    model_name: str = "test-model"
    hint: str = "Count."

    @property
    def model(self):
        return self.server.openai(self.model_name)

    def rows(self, count, start=0):
        examples = topic_examples(count, start)
        return random.Random(1).sample(examples, count) if self.shuffles else examples

    def program(self, llm):
        prompt = ChatPromptTemplate([("system", "You keep the books. {hint}"), ("human", "Q: {question}")])
        return prompt.partial(hint=self.hint) | llm | StrOutputParser()

    def options(self, calls):
        return {"budget": Budget(calls=calls), "run_dir": self.folder, "max_concurrency": 4}


def _spent(spend):
    return {name: spend[name] for name in ("calls", "input_tokens", "output_tokens")}


def judged(report):
    return {
        "verdict": report["verdict"],
        "accuracy": [round(report[side]["accuracy"]["value"], 6) for side in ("before", "after")],
        "spend": _spent(report["spend"]),
    }


def reported(report):
    pairs = sorted([pair.question, pair.before.output, pair.after.output] for pair in report.pairs)
    return {**judged(report.model_dump()), "method": report.method, "pairs": pairs}


def compared(results):
    return {
        "accuracy": [round(m["overall"]["accuracy"]["value"], 6) for m in results["methods"].values()],
        "verdicts": [comparison["verdict"] for comparison in results["comparisons"].values()],
        "spend": _spent(results["spend"]),
    }


def _shown(prompts):
    return [message.text for message in prompts.to_chat_prompt().invoke({"question": "Why?"}).to_messages()]


def _train(user, calls, **options):
    options |= {"space": strategy_space(4), "embeddings": WordEmbeddings(), **user.options(calls)}
    run = train_policy(user.model, user.rows(24), **options)
    chosen = [run.learned.choose(example.text).action.name for example in topic_examples(6, start=500)]
    return {**reported(run.report), "chosen": chosen}


def _optimize(user, calls, **options):
    run = optimize_prompt(user.model, user.rows(32), batch_size=4, **options, **user.options(calls))
    history = [[proposal.text, proposal.status] for proposal in run.learned.history]
    learned = {"prompt": _shown(run.learned), "strategy": run.learned.strategy, "history": history}
    return {**reported(run.report), **learned}


def _evaluate(user):
    methods = {"raw": user.program(user.model), "vote": user.program(self_consistency(user.model, samples=3))}
    results = evaluate(methods, user.rows(12, 20), **user.options(48))
    rows = sorted([row.example.id, *(row.outcomes[name].output for name in methods)] for row in results.rows)
    return {**compared(results.model_dump()), "rows": rows}


def _evaluate_command(user):
    data = write_rows(user.folder.with_suffix(".jsonl"), user.rows(24))
    options = f"--model openai:{user.model_name} --method bare --method best_action --train-calls 48 --seed 1"
    return compared(
        command_line(user.server, "evaluate", data, "--out", user.folder, "--max-calls", 80, *options.split())
    )


def _auto_cot(user):
    method = auto_cot(user.model, user.rows(16), shots=6, embeddings=WordEmbeddings(), **user.options(16))
    method.invoke(topic_examples(1, start=500)[0].text)
    # That request shows what was learned, and is no part of the run.
    return {"spend": _spent(method.spend.model_dump()), "prompt": user.server.requests.pop()["messages"]}


def _thread(user, calls, *, review=False, leaves_at_review=False):
    user.folder.mkdir(exist_ok=True)
    given = {
        "examples": user.rows(32),
        "budget": {"calls": calls},
        "batch_size": 4,
        "rounds": 1,
        "review": review,
    }
    config = {"configurable": {"thread_id": "1"}, "recursion_limit": 10_000}
    with SqliteSaver.from_conn_string(str(user.folder / "thread.sqlite")) as saver:
        graph = create_adv_cot_graph(user.model, program=user.program, checkpointer=saver)
        saved = graph.get_state(config)
        first = Command(resume="accept") if saved.interrupts else None if saved.values else given
        state = graph.invoke(first, config, durability="sync")
        while "__interrupt__" in state:
            if leaves_at_review:
                return None
            state = graph.invoke(Command(resume="accept"), config, durability="sync")
    return {
        **judged(state["report"]),
        "finished": state["finished"],
        "instruction": state["prompts"]["generator"]["instruction"],
    }


@dataclass
class StoredRun:
    run: Callable
    cap: int
    stops_at: float | None = 0.5
    """The share of its calls after which the key is refused. None for a run that waits for a review."""
    stops_on: Callable = lambda body, paid: True
    """From then on, the first request to be refused. It leaves a trial half paid for."""


RUNS = {
    "train-prequential": StoredRun(lambda user: _train(user, 72), 72, stops_at=0.6),
    "train-held-out": StoredRun(lambda user: _train(user, 80, test_examples=user.rows(10, 100)), 80, 0.85),
    "train-judged": StoredRun(
        lambda user: _train(user, 128, program=user.program, reward=JudgeReward(user.server.openai("judge"))),
        128,
        stops_on=lambda body, paid: body["model"] == "judge",
    ),
    # adv-CoT ends by its rounds here. Which calls get in under a cap that cuts a step short depends on timing.
    "optimize-default": StoredRun(lambda user: _optimize(user, 240, rounds=2), 240, stops_at=0.3),
    "optimize-paper": StoredRun(
        lambda user: _optimize(user, 260, objective="paper", rounds=1), 260, stops_at=0.4
    ),
    "optimize-in-verdict": StoredRun(
        lambda user: _optimize(user, 200, rounds=1, program=user.program, test_examples=user.rows(10, 100)),
        200,
        0.93,
    ),
    "evaluate": StoredRun(_evaluate, 48, stops_on=lambda body, paid: digest(body) in paid),
    "evaluate-command": StoredRun(_evaluate_command, 80, stops_at=0.3),
    "evaluate-command-learned": StoredRun(_evaluate_command, 80, stops_at=0.8),
    "auto-cot": StoredRun(_auto_cot, 16),
    "thread": StoredRun(lambda user: _thread(user, 200), 200, stops_at=0.4),
    "thread-in-review": StoredRun(
        lambda user, **options: _thread(user, 200, review=True, **options), 200, stops_at=None
    ),
}
