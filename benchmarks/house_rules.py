"""`tune` against GEPA's own package, on house rules that a simulated model follows only once they are stated."""

import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from types import SimpleNamespace
from typing import Any

import typer
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, convert_to_messages

from benchmarks.common import print_row
from benchmarks.race.entrants import GEPA_RELEASE
from langchain_adareason import AdaReasoner, Example
from tests.support.helpdesk import QUEUES, SYSTEM, desk, tickets, tuned
from tests.support.world import FunctionModel

Failures = Sequence[tuple[str, str]]
"""Each ticket with its right queue."""
Writer = Callable[[Failures], list[str]]
Answer = Callable[[Example], str]
Learned = tuple[Answer, int]
"""With the calls that it took, the proposer's among them."""

CALLS = 400
_WORDS = ("tandem", "cargo", "vintage", "folding", "racing", "trailer")
_MORE_WORDS = ("helmet", "basket", "unicycle", "mudguard", "pannier", "dynamo")
_VALIDATION_SIZES = (15, 30, 50)


def house_rules(count: int, seed: int) -> dict[str, str]:
    """Words, each with the queue that it calls for."""
    draw = random.Random(seed)
    return {word: draw.choice(list(QUEUES)) for word in (_WORDS + _MORE_WORDS)[:count]}


def _rules(failures: Failures, *, most: int, knows_the_words: bool) -> list[str]:
    """For the words that most failures of one queue share. Ties fall at random."""
    found = [
        (word, queue)
        for ticket, queue in failures
        for word in ticket.split()[2:]
        if word in _WORDS + _MORE_WORDS or not knows_the_words
    ]
    random.Random(str(failures)).shuffle(found)
    return [
        f"When a message says {word}, reply {queue}." for (word, queue), _ in Counter(found).most_common(most)
    ]


WRITERS: dict[str, Writer] = {
    "Sees the telling word, one rule a call": partial(_rules, most=1, knows_the_words=True),
    "Sees the telling word, up to three rules": partial(_rules, most=3, knows_the_words=True),
    "Guesses the word that failures share": partial(_rules, most=1, knows_the_words=False),
}


def _request(example: Example, system: str = SYSTEM) -> list[BaseMessage]:
    return [SystemMessage(system), HumanMessage(f"Message: {example.text}")]


def untouched(model: FunctionModel, *_: Any) -> Learned:
    return lambda example: model.reply(_request(example), {}), 0


def by_tune(model: FunctionModel, examples: list[Example], write: Writer, seed: int) -> Learned:
    def propose(messages: Any, _: Any) -> str:
        failures = re.findall(
            r"Input: [^\n]*(Ticket [^\n]*).*?Right answer: (\w+)", messages[-1].text, re.DOTALL
        )
        return "\n".join(f"Rule: {rule}" for rule in write(failures))

    run = tuned(model, examples, proposer=FunctionModel(reply=propose), seed=seed, max_concurrency=1)
    smart = AdaReasoner(model=model, policy=run.policy)
    return lambda example: smart.invoke(_request(example)).text, run.report.spend.calls


def by_gepa(
    model: FunctionModel, examples: list[Example], write: Writer, seed: int, validation: int
) -> Learned:
    import gepa
    from gepa.adapters.default_adapter.default_adapter import EvaluationResult

    calls = 0

    def chat(messages: Any) -> str:
        nonlocal calls
        calls += 1
        return model.reply(convert_to_messages(messages), {})

    def reflect(prompt: str) -> str:
        """It keeps every earlier rule, which a real model may not."""
        nonlocal calls
        calls += 1
        instruction = prompt.split("```")[1].strip()
        failures = re.findall(r"(Ticket [^\n]*)\n(?:(?!Ticket ).)*?Right answer: (\w+)", prompt, re.DOTALL)
        return "\n".join(["```", instruction, *(r for r in write(failures) if r not in instruction), "```"])

    def grade(row: dict[str, str], reply: str) -> EvaluationResult:
        is_right = reply == row["answer"]
        return EvaluationResult(float(is_right), "Correct." if is_right else f"Right answer: {row['answer']}")

    rows = [{"input": f"Message: {example.text}", "answer": example.answer} for example in examples]
    random.Random(seed).shuffle(rows)
    result = gepa.optimize(
        seed_candidate={"system_prompt": SYSTEM},
        trainset=rows[validation:],
        valset=rows[:validation],
        task_lm=chat,
        evaluator=grade,
        reflection_lm=reflect,
        # Asked between iterations, so the last one may pass the budget.
        stop_callbacks=lambda _: calls >= CALLS,
        logger=SimpleNamespace(log=lambda _: None),
        seed=seed,
    )
    system = result.best_candidate["system_prompt"]
    return lambda example: model.reply(_request(example, system), {}), calls


def _install_gepa(work: Path) -> None:
    """Apart from this package's environment. It depends on nothing, and shares the simulated model's process."""
    if not (folder := work / GEPA_RELEASE).exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, GEPA_RELEASE], check=True
        )
    sys.path.append(str(folder))


def main(work: Path, runs: int = 10, rules: int = 6, tests: int = 300) -> None:
    """One ticket in three has a word that overrides its usual queue, which the model finds 95% of the time.

    GEPA is installed under WORK.
    """
    _install_gepa(work)
    entrants = {
        "untouched": untouched,
        "tune": by_tune,
        **{f"GEPA, {size} to validate": partial(by_gepa, validation=size) for size in _VALIDATION_SIZES},
    }
    print_row(["Proposer", *entrants])
    for name, write in WRITERS.items():
        cells = []
        for learn in entrants.values():
            scores, calls = [], []
            for seed in range(runs):
                planted, start = house_rules(rules, seed), 1000 * seed
                model = desk(alone=0.95, helped=0.95, seed=seed)
                answer, spent = learn(model, tickets(100, start, planted), write, seed)
                scores.append(
                    100 * fmean(answer(e) == e.answer for e in tickets(tests, start + 100, planted))
                )
                calls.append(spent)
            error = f" ± {stdev(scores) / runs**0.5:.1f}" if runs > 1 else ""
            cells.append(f"{fmean(scores):.1f}{error}" + f" ({fmean(calls):.0f})" * any(calls))
        print_row([name, *cells])


if __name__ == "__main__":
    typer.run(main)
