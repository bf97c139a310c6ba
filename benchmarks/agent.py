"""`tune` on a live agent that must pick a tool and fill in its arguments. No tool runs.

Run: python -m benchmarks.agent DATA, where DATA holds tasks/calls.json and its grader, tools/graders.py.
"""

import argparse
import json
import re
import runpy
from pathlib import Path
from statistics import fmean
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.tools import StructuredTool

from benchmarks.common import points, print_row
from benchmarks.race.provenance import commit, processor
from langchain_adareason import AdaReasoner, Budget, Example, LocalChatModel, evaluate, tune
from langchain_adareason.runs.statistics import paired_gain
from langchain_adareason.tasks.rewards.calls import calls_in

SYSTEM = "Call the one tool that serves the request. Copy values from the request, and leave out what it does not give."
RESULT = "The request went through."
MOST_TURNS = 3


def tools_of(task: dict[str, Any], *, loops: bool) -> list[StructuredTool]:
    """One for each signature that the task's own prompt lists."""

    def never(**_: str) -> str:
        raise AssertionError("A tool ran.")

    return [
        StructuredTool(
            name=name,
            description=re.sub(r"(?<!^)(?=[A-Z])", " ", name).capitalize() + ".",
            args_schema={
                "type": "object",
                "properties": {each: {"type": "string"} for each in names.split(", ")},
            },
            func=never,
            return_direct=not loops,
        )
        for name, names in re.findall(r"(?m)^(\w+)\((.*)\)$", task["system"])
    ]


def examples_of(rows: list[dict[str, Any]]) -> list[Example]:
    calls = ({"name": row["answer"]["name"], "args": row["answer"]["arguments"]} for row in rows)
    return [Example(question=row["question"], tool_calls=[next(calls)]) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--split", choices=["dev", "test"], default="dev")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--calls", type=int, default=120)
    parser.add_argument("--out", type=Path, default=Path("runs/agent"), help="Resumes from this folder.")
    parser.add_argument("--loop", action="store_true", help="The model replies again after a tool's result.")
    options = parser.parse_args()
    task = json.loads((options.data / "tasks" / "calls.json").read_bytes())
    score, tools = (
        runpy.run_path(str(options.data / "tools" / "graders.py"))["score"],
        tools_of(task, loops=options.loop),
    )

    def agent(llm: Any) -> Any:
        limit = ModelCallLimitMiddleware(run_limit=MOST_TURNS)
        return create_agent(llm, tools, system_prompt=SYSTEM, middleware=[limit])

    def graded(output: Any, example: Example) -> float:
        """By the task's own grader. A second call is wrong."""
        made = calls_in(output)
        if len(made) != 1:
            return 0.0
        reply, wanted = (
            {"name": call["name"], "arguments": call["args"]} for call in made + example.tool_calls
        )
        return score(task, json.dumps(reply), wanted)

    model = LocalChatModel(model=options.model, max_tokens=task["max_tokens"])
    shared = {"tool_results": {each.name: RESULT for each in tools}, "max_concurrency": 32}
    budget, train = Budget(calls=options.calls), examples_of(task["train"])
    run = tune(model, train, program=agent, budget=budget, run_dir=options.out / "tune", **shared)
    print(run.report, end="\n\n", flush=True)
    methods = {"untouched": agent(model), "tune": agent(AdaReasoner(model=model, policy=run.policy))}
    questions = examples_of(task[options.split][: options.rows])
    results = evaluate(methods, questions, reward=graded, run_dir=options.out / options.split, **shared)
    for name in methods:
        outcomes = [row.outcomes[name] for row in results.rows]
        calls, tokens = (
            fmean(getattr(each.spend, what) for each in outcomes) for what in ("calls", "tokens")
        )
        print_row(
            [name, f"{100 * fmean(each.score for each in outcomes):.0f}", f"{calls:.2f}", f"{tokens:,.0f}"]
        )
    gains = [row.outcomes["tune"].score - row.outcomes["untouched"].score for row in results.rows]
    print(
        f"Gain {points(paired_gain(gains), '+')} on {len(gains)} {options.split} rows; {processor()}, {commit()}"
    )


if __name__ == "__main__":
    main()
