"""What it takes to grade a reply, and to refuse a small file that unpacks to a huge table."""

import io
import re
import resource
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import print_row
from langchain_adareason import Example, load_examples
from langchain_adareason.errors import UsageError
from langchain_adareason.rewards import RuleReward

_WORKING = "Each of the 7 crates holds 12 jars, which gives 7 * 12 = 84. Nothing else changes that.\n" * 8
_REPLIES: dict[str, Callable[[int], tuple[dict[str, object], str]]] = {
    "a number": lambda n: ({"answer": n}, f"So there are {n} jars in all."),
    "a choice": lambda n: ({"answer": "B", "choices": ["tin", f"jar {n}", "box"]}, "The answer is (B)."),
    "a label": lambda n: ({"answer": f"shelf_{n % 20}"}, f"Category: shelf_{n % 20}"),
    "a short text": lambda n: ({"answer": f"Depot North {n}"}, f"Answer: depot north {n}"),
    "an object to repair": lambda n: ({"answer": {"jars": n}}, f"```json\n{{'jars': {n},}}\n```"),
    "an expression as the reference has it": lambda n: ({"answer": rf"{n}\pi"}, rf"\boxed{{{n} \pi}}"),
    "an expression in another form": lambda n: (
        {"answer": rf"{n}\sqrt{{2}}"},
        rf"\boxed{{\sqrt{{{2 * n * n}}}}}",
    ),
}
_HOSTILE = {
    "A tower of powers": ("5", r"\boxed{9^{9^{9^9}}}"),
    "A tower in disguise": ("x+5", r"\boxed{(8+1)^{(8+1)^{(8+1)^{9}}}}"),
    **{
        f"A reference of 100 kB: `{unit}` repeated": (unit * (100_000 // len(unit)), "Answer: 7")
        for unit in ("9", "9^", r"\frac{1}{", "word ")
    },
}


def usual_replies() -> None:
    for name, case in _REPLIES.items():
        fields, endings = zip(*map(case, range(2, 102)), strict=True)
        examples = [Example(question="How many jars?", **each) for each in fields]
        reward, seconds = RuleReward().prepare(examples), []
        for example, ending in zip(examples, endings, strict=True):
            # By the wall clock, since expressions are compared in another process.
            started = time.perf_counter()
            score = reward.grade(_WORKING + ending, example).score
            seconds.append(time.perf_counter() - started)
            assert score == 1, (example, ending)  # noqa: S101
        print_row([f"Grading {name}", f"{1000 * median(seconds):.2f} ms"])


def hostile_replies() -> None:
    for name, (reference, reply) in _HOSTILE.items():
        started, outcome = time.perf_counter(), "refused"
        with suppress(UsageError):
            [example] = load_examples([{"question": "How many?", "answer": reference}])
            outcome = (
                "wrong" if RuleReward().prepare([example]).grade(reply, example).readable else "unreadable"
            )
        print_row([name, f"{outcome} in {time.perf_counter() - started:.2f} s"])


def _write_huge_files(folder: Path) -> None:
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in (["question", "answer"], ["Why?", "So"], ["far"]):
        book.active.append(row)
    book.save(buffer)
    with (
        zipfile.ZipFile(buffer) as near,
        zipfile.ZipFile(folder / "a cell in row 777,777,777.xlsx", "w") as far,
    ):
        for name in near.namelist():
            far.writestr(name, re.sub(rb'(r="A?)3"', rb'\g<1>777777777"', near.read(name)))
    header = ",".join(["question", "answer", *(f"c{n}" for n in range(19_998))])
    (folder / "20,000 names over 5,000 short rows.csv").write_text(header + "\nWhy?,So" * 5000)
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 50_000), ["x" * 100_000])
    table = pa.table({"question": texts, "answer": ["So"] * len(texts)})
    pq.write_table(table, folder / "100 kB in each of 50,000 rows.parquet", store_schema=False)


def huge_files() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_huge_files(Path(folder))
        for path in sorted(Path(folder).iterdir()):
            started, outcome = time.process_time(), "refused"
            with suppress(UsageError):
                outcome = f"{len(load_examples(path))} examples"
            seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print_row([path.name, f"{outcome} in {seconds:.1f} s of CPU; process peak {peak / 1024:.0f} MB"])


if __name__ == "__main__":
    for benchmark in (usual_replies, hostile_replies, huge_files):
        benchmark()
