"""The CPU time that it takes to grade a reply, and to refuse a small file that unpacks to a huge table."""

import io
import re
import resource
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import openpyxl
import psutil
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
    "A reference of 100 kB: a box and its braces": ("So \\boxed{" + "}" * 100_000 + "a", "Answer: 7"),
    "A reference of 100 kB: a list": ("|".join(map(str, range(18_000))), "Answer: 7"),
    **{
        f"A reference of 100 kB: `{unit}` repeated": (unit * (100_000 // len(unit)), "Answer: 7")
        for unit in ("9", "9^", r"\frac{1}{", "word ")
    },
}


def _cpu_seconds() -> float:
    """With those of the process that compares expressions."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def usual_replies() -> None:
    for name, case in _REPLIES.items():
        fields, endings = zip(*map(case, range(2, 103)), strict=True)
        examples = [Example(question="How many jars?", **each) for each in fields]
        reward, clock = RuleReward().prepare(examples), [_cpu_seconds()]
        for part in (slice(1), slice(1, None)):
            for example, ending in zip(examples[part], endings[part], strict=True):
                assert reward.grade(_WORKING + ending, example).score == 1  # noqa: S101
            clock.append(_cpu_seconds())
        first, rest = clock[1] - clock[0], (clock[2] - clock[1]) / (len(examples) - 1)
        print_row(
            [
                f"Grading {name}",
                f"{1000 * rest:.1f} ms" + f", and {first:.1f} s for the first" * (first > 0.1),
            ]
        )


def hostile_replies() -> None:
    for name, (reference, reply) in _HOSTILE.items():
        started, outcome = time.process_time(), "refused"
        with suppress(UsageError):
            [example] = load_examples([{"question": "How many?", "answer": reference}])
            outcome = (
                "wrong" if RuleReward().prepare([example]).grade(reply, example).readable else "unreadable"
            )
        print_row([name, f"{outcome} in {time.process_time() - started:.2f} s"])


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
            print_row([path.name, f"{outcome} in {seconds:.1f} s; process peak {peak / 1024:.0f} MB"])


if __name__ == "__main__":
    for benchmark in (usual_replies, hostile_replies, huge_files):
        benchmark()
