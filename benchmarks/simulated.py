"""How often the verdict is right, and what the learners find, in simulated worlds where the truth is known."""

import random
import re
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import typer
from langchain_core.prompts import ChatPromptTemplate

from benchmarks.common import RememberedEmbeddings, print_row
from langchain_adareason import ActionSpace, AdaReasoner, Budget, optimize_prompt, train_policy, tune
from langchain_adareason.graph.report import Report
from langchain_adareason.policy.features.embedding import BERT, MINILM
from tests.support.advice_world import advice_world
from tests.support.helpdesk import is_proposer
from tests.support.world import (
    FunctionModel,
    WordEmbeddings,
    answer_with,
    method_in,
    opposite_needs,
    strategy_space,
    topic_examples,
    with_context,
    world,
)

app = typer.Typer(add_completion=False)


def _share(reports: list[Report], verdict: str) -> str:
    return f"{fmean(report.verdict == verdict for report in reports):.0%}"


def _covering(reports: list[Report], truth: float) -> str:
    return f"{fmean(report.gain.low <= truth <= report.gain.high for report in reports):.0%}"


@app.command()
def verdicts(worlds: list[str], runs: int = 100) -> None:
    """A grid of 216 actions with twelve strategies, at 40% accuracy, with 100 examples and 400 calls.

    Each WORLD is `null` (no action matters), `cheap` (the short actions are 5 points worse), or the points by
    which one strategy is better.
    """
    space = ActionSpace(
        template="{question}\n\n{strategy} {emphasis} Use {steps} steps.",
        axes={
            **strategy_space(12).axes,
            "emphasis": ["Plainly.", "In parts."],
            "steps": [3, 6, 10],
            "temperature": [0.0, 0.5, 1.0],
        },
    )

    def reports(accuracy: Callable[[int | None, int], float], words: int = 60) -> list[Report]:
        def model(seed: int) -> FunctionModel:
            def reply(messages: Any, _: Any) -> str:
                method = method_in(messages[-1].text)
                length = 60 if method is None else words
                return answer_with(accuracy(method, seed), messages[-1].text, str(rng.random()), length)

            rng = random.Random(seed)
            return FunctionModel(reply=reply)

        options: dict[str, Any] = {"space": space, "embeddings": WordEmbeddings(), "max_concurrency": 1}
        return [
            train_policy(model(seed), topic_examples(100), seed=seed, cost_weight=0.1, **options).report
            for seed in range(runs)
        ]

    print_row(["World", "improved", "cheaper", "worse", "90% interval covers the truth"])

    named = {
        "null": lambda: reports(lambda *_: 0.4),
        "cheap": lambda: reports(lambda method, _: 0.4 if method is None else 0.35, words=2),
    }
    for name in worlds:
        gain = int(name) / 100 if name.isdigit() else 0.0
        better = partial(reports, lambda method, seed, gain=gain: 0.4 + gain * (method == seed % 12))
        results = named.get(name, better)()
        covered = _covering(results, 0) if name == "null" else ""
        print_row(
            [name, *(_share(results, verdict) for verdict in ("improved", "cheaper", "worse")), covered]
        )


def _tunable(accuracy: float, cause: str, gain: float, seed: int) -> FunctionModel:
    """Right with that `accuracy`, and more often by `gain` where the request holds the `cause`."""

    def reply(messages: Any, _: Any) -> str:
        request = "\n".join(message.text for message in messages)
        if is_proposer(messages):
            return f"Rule: Use method-{random.Random(f'{seed}/{request}').randrange(12)} each time."
        holds = {
            "examples": len(re.findall(r"Case \d+:", request)) > 1,
            "rule": "Use method-" in request,
            "strategy": f"Use method-{seed % 12} " in request,
        }
        return answer_with(accuracy + gain * holds[cause], messages[-1].text, f"{seed}/{request}", words=60)

    return FunctionModel(reply=reply)


@app.command()
def tune_verdicts(worlds: list[str], runs: int = 100, accuracy: float = 0.4) -> None:
    """The same questions, accuracy and budget for `tune`. Its proposer names one of the twelve strategies at random.

    Each WORLD is `null` (nothing matters), or a cause and the points that it adds: `examples:10` (any that are
    shown), `rule:10` (any strategy) or `strategy:10` (one of the twelve).
    """
    print_row(["World", "improved", "worse", "Handed back untouched", "Mean calls", "95% interval covers 0"])
    for name in worlds:
        cause, _, points = ("examples:0" if name == "null" else name).partition(":")
        reports = [
            tune(
                _tunable(accuracy, cause, int(points) / 100, seed),
                topic_examples(100),
                embeddings=WordEmbeddings(),
                seed=seed,
                max_concurrency=1,
            ).report
            for seed in range(runs)
        ]
        print_row(
            [
                name,
                _share(reports, "improved"),
                _share(reports, "worse"),
                f"{fmean(report.is_withheld for report in reports):.0%}",
                round(fmean(report.spend.calls for report in reports)),
                _covering(reports, 0) if name == "null" else "",
            ]
        )


@app.command()
def planted(runs: int = 10) -> None:
    """Two kinds of question need opposite strategies, of twelve. Real embedders, simulated replies."""
    space, tests = strategy_space(12), topic_examples(100, start=100)
    chance = fmean(opposite_needs(f"count the orchard method-{method}") for method in range(12))
    minilm, bert = RememberedEmbeddings(MINILM), RememberedEmbeddings(BERT)
    rag = ChatPromptTemplate([("human", "Context: {context}\n\nQuestion: {question}")])
    reinforce = {"learner": "reinforce", "embeddings": bert, "measure": False}
    cases: dict[str, dict[str, Any]] = {
        "default, 400 calls": {"embeddings": minilm},
        "default, 400 calls, behind 2,000 tokens of context": {
            "embeddings": minilm,
            "program": lambda llm: rag | llm,
        },
        "reinforce, 2,000 calls": {**reinforce, "budget": Budget(calls=2000)},
    }
    print_row(["Learner", "Of the way from chance to the optimum", "Worst seed"])
    for name, options in cases.items():
        shares = []
        for seed in range(runs):
            model = world(opposite_needs, seed)
            policy = train_policy(
                model, with_context(topic_examples(100)), space=space, seed=seed, cost_weight=0.1, **options
            ).learned
            model.calls.clear()
            smart = AdaReasoner(model=model, policy=policy)
            if "program" in options:
                (rag | smart).batch([{"question": e.text, **e.variables} for e in with_context(tests)])
            else:
                smart.batch([example.text for example in tests])
            accuracy = fmean(opposite_needs(messages[-1].text) for messages, _ in model.calls)
            shares.append((accuracy - chance) / (0.9 - chance))
        print_row([name, f"{fmean(shares):.0%}", f"{min(shares):.0%}"])


@app.command()
def adv_cot(runs: int = 100) -> None:
    """The generator starts at 35%. One piece of advice of twenty may help, and only its mistakes reveal which."""
    blind = {"judge_skill": 0.0}
    cases: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "Advice adds 50 points": ({}, {}),
        "Advice adds 50 points, no feedback": ({}, {"feedback": False}),
        "Advice adds 15 points": ({"with_advice": 0.5}, {}),
        "Advice adds 15 points, discriminator at chance": ({"with_advice": 0.5, **blind}, {}),
        "The model ignores its prompt": ({"with_advice": 0.35}, {}),
        "Every rewrite costs 5 points, discriminator at chance": (
            {"with_advice": 0.35, "harm": 0.05, **blind},
            {},
        ),
    }
    print_row(["World", "improved", "worse", "Learns a new instruction", "Mean calls"])
    for name, (truth, options) in cases.items():
        results = [
            optimize_prompt(advice_world(seed, **truth), topic_examples(100), seed=seed, **options)
            for seed in range(runs)
        ]
        reports = [run.report for run in results]
        print_row(
            [
                name,
                _share(reports, "improved"),
                _share(reports, "worse"),
                f"{fmean(run.learned.instruction != run.report.instruction_before for run in results):.0%}",
                round(fmean(report.spend.calls for report in reports)),
            ]
        )


if __name__ == "__main__":
    app()
