"""A live small model learns from a larger one's answers to unlabelled questions, beside the same run on real labels.

Run: python -m benchmarks.teacher DATA, where DATA holds tasks/NAME.json and their grader, tools/graders.py.
"""

import json
import runpy
from pathlib import Path
from statistics import fmean
from typing import Any

import typer
from langchain_core.messages import SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from benchmarks.common import points, print_row
from benchmarks.race.provenance import commit, processor
from langchain_adareason import AdaReasoner, Budget, Example, LocalChatModel, evaluate, tune
from langchain_adareason.runs.statistics import paired_gain


def main(
    data: Path,
    *,
    task: str = "tickets",
    split: str = "dev",
    rows: int = 100,
    calls: int = 240,
    teacher: str = "HuggingFaceTB/SmolLM3-3B",
    out: Path = Path("runs/teacher"),
) -> None:
    """Both runs get the task's training questions, and grade by rule. The task's own grader scores the result."""
    stored = json.loads((data / "tasks" / f"{task}.json").read_bytes())
    score = runpy.run_path(str(data / "tools" / "graders.py"))["score"]
    train, questions = ([Example(**row) for row in stored[part][:rows]] for part in ("train", split))
    student, strong = (
        LocalChatModel(max_tokens=stored["max_tokens"], **own)
        for own in ({}, {"model": teacher, "thinking": False})
    )

    def program(llm: Any) -> Any:
        return (
            ChatPromptTemplate([SystemMessage(stored["system"]), ("human", stored["human"])])
            | llm
            | StrOutputParser()
        )

    shared = {"program": program, "budget": Budget(calls=calls), "max_concurrency": 32}
    runs = {
        "taught": tune(student, [], unlabelled=train, teacher=strong, run_dir=out / "taught", **shared),
        "real labels": tune(student, train, run_dir=out / "labelled", **shared),
    }
    methods = {"untouched": program(student)}
    for name, run in runs.items():
        print(run.report, end="\n\n", flush=True)
        methods[name] = program(AdaReasoner(model=student, policy=run.policy))
    methods["the teacher"] = program(strong)

    def graded(output: str, example: Example) -> float:
        return score({"grader": task} | stored, output, example.answer)

    found = evaluate(methods, questions, reward=graded, run_dir=out / split, max_concurrency=32).rows
    for name in methods:
        gain = paired_gain([row.outcomes[name].score - row.outcomes["untouched"].score for row in found])
        print_row([name, f"{100 * fmean(row.outcomes[name].score for row in found):.0f}", points(gain, "+")])
    print(f"On {len(found)} {split} rows; {processor()}, {commit()}")


if __name__ == "__main__":
    typer.run(main)
