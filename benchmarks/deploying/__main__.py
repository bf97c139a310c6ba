"""Measures installs outside the checkout, with a policy that shows each question its nearest examples."""

import json
import os
import resource
import subprocess
import tempfile
import time
import warnings
from operator import eq
from pathlib import Path
from statistics import median

import typer

from benchmarks.common import print_row
from benchmarks.deploying import service
from tests.support.helpdesk import SYSTEM, desk, tickets, tuned

_BARE = "from langchain_core.language_models import ParrotFakeChatModel as Model; Model().invoke('Why?')"
_FIRST = """
import json
from langchain_core.language_models import ParrotFakeChatModel as Model
from langchain_adareason import AdaReasoner, Policy
reply = AdaReasoner(model=Model(), policy=Policy.load("policy")).invoke(json.load(open("questions.json"))[0])
assert "nearest" in reply.response_metadata["adareason"]["action"]
"""


def _run(environment: Path, folder: str, *arguments: str) -> tuple[str, float, float]:
    """The output, and the seconds of CPU and of the clock."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    # Isolated, so that it finds nothing of the checkout.
    command = [environment.absolute() / "bin" / "python", "-I", "-W", "ignore", *arguments]
    before, began = cpu(), time.perf_counter()
    output = subprocess.check_output(
        command, cwd=folder, env={**os.environ, "HF_HUB_OFFLINE": "1"}, text=True
    )
    return output, cpu() - before, time.perf_counter() - began


def _seconds(environment: Path, folder: str, code: str) -> str:
    _, cpu, clock = zip(*(_run(environment, folder, "-c", code) for _ in range(3)), strict=True)
    return f"{median(cpu):.1f} s of CPU, {median(clock):.1f} s by the clock"


def _size(environment: Path) -> str:
    used = sum(path.lstat().st_blocks for path in environment.rglob("*")) * 512
    return f"{used / 1e6:,.0f} MB, {len(list(environment.glob('lib/*/site-packages/*.dist-info')))} packages"


def main(serving: Path, full: Path, *, load: bool = True) -> None:
    """SERVING and FULL are virtual environments with `pip install ./packaging/serving` and `pip install .`."""
    both = (serving, full)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        tuned(desk(), embeddings=None).policy.save(Path(folder, "policy"))
        examples = tickets(service.CALLS // service.REPEATS, start=1000)
        questions = [[("system", SYSTEM), ("human", f"Message: {each.text}")] for each in examples]
        Path(folder, "questions.json").write_text(json.dumps(questions))
        print_row(["", "Serving install", "Full install"])
        print_row(["---"] * 3)
        print_row(["On disk", *map(_size, both)])
        print_row(
            ["From starting Python to the first answer", *(_seconds(each, folder, _FIRST) for each in both)]
        )
        print_row(["The same without this library", *(_seconds(each, folder, _BARE) for each in both)])
        if not load:
            return
        results = [json.loads(_run(each, folder, service.__file__)[0]) for each in both]
    memory = ("{:.1f} and {:.1f} MB".format(*each["memory"]) for each in results)
    print_row([f"Memory after {service.WARM:,} and {service.CALLS:,} calls", *memory])
    for way, name in {
        "alone": "one by one",
        "threads": f"from {service.THREADS} threads",
        "async": "all at once, async",
    }.items():
        same = (f"{sum(map(eq, each[way], results[1]['alone']))} of {service.AT_ONCE}" for each in results)
        print_row([f"Requests equal to the full install's, asked {name}", *same])


if __name__ == "__main__":
    typer.run(main)
