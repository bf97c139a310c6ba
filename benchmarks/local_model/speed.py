"""Tokens a second and peak memory of the local model, beside another checkout's and llama.cpp's.

Each engine has a process of its own. They take turns, so that a busy spell of the machine falls on all.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

_READ, _WRITTEN, _BATCH = 512, 12, 16
_COLUMNS = ["Reading", "Writing, 1 call", f"Writing, {_BATCH} calls"]


def _prefer(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))


def _ours(fields: dict[str, Any], turn: int) -> list[float]:
    from langchain_adareason import LocalChatModel  # in the engine's process, from its checkout

    model = LocalChatModel(device="cpu", **fields)

    def rate(prompts: list[Any], max_tokens: int, counted: str) -> float:
        start = time.perf_counter()
        replies = model.batch(prompts, max_tokens=max_tokens)
        return sum(reply.usage_metadata[counted] for reply in replies) / (time.perf_counter() - start)

    # Without SmolLM3's header, so that only three tokens are known from the turn before.
    long = [("system", f"/system_override{turn}"), ("human", " word" * (_READ - 16))]
    stories = [[("system", "Tell a long story."), ("human", chr(ord("A") + each))] for each in range(_BATCH)]
    model.batch(stories, max_tokens=1)  # loads the model, and leaves these prompts read
    return [
        rate([long], 1, "input_tokens"),
        rate(stories[:1], _WRITTEN, "output_tokens"),
        rate(stories, _WRITTEN, "output_tokens"),
    ]


def _llama_cpp(program: Path, gguf: Path, threads: int, _turn: int) -> list[float]:
    def run(read: int, calls: int) -> dict[str, float]:
        sizes = {"-npp": read, "-ntg": _WRITTEN, "-npl": calls, "-c": 4096, "-t": threads}
        flags = [str(part) for pair in sizes.items() for part in pair]
        command = [program, "-m", gguf, *flags, "--output-format", "jsonl"]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return json.loads(next(line for line in lines if line.startswith("{")))

    one, many = run(_READ, 1), run(4, _BATCH)
    return [one["speed_pp"], one["speed_tg"], many["speed_tg"]]


def _peak_gigabytes() -> float:
    kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return max(resource.getrusage(kind).ru_maxrss for kind in kinds) * 1024 / 1e9  # as Linux counts


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--precision", nargs="+", default=["auto"], choices=["auto", "full", "int8"])
    parser.add_argument("--checkout", type=Path, help="Another version of this repository.")
    parser.add_argument("--llama-cpp", type=Path, nargs=2, metavar=("LLAMA_BATCHED_BENCH", "GGUF"))
    parser.add_argument("--threads", type=int, default=2, help="Of llama.cpp. Torch reads OMP_NUM_THREADS.")
    parser.add_argument("--turns", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    from benchmarks.common import print_row  # not at the top, which each engine's process runs too

    options = _options()
    here = Path(__file__).parents[2]
    engines: dict[str, tuple[Path, Callable[[int], list[float]]]] = {}
    if options.checkout:  # first, while there is most memory free
        engines[options.checkout.name] = options.checkout, partial(_ours, {"model": options.model})
    for precision in options.precision:
        engines[precision] = here, partial(_ours, {"model": options.model, "precision": precision})
    if options.llama_cpp:
        engines["llama.cpp"] = here, partial(_llama_cpp, *options.llama_cpp, options.threads)

    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), _prefer, (checkout,)))
            for name, (checkout, _) in engines.items()
        }
        rates: dict[str, list[list[float]]] = {name: [] for name in engines}
        for turn in range(options.turns):
            for name, (_, measure) in engines.items():
                rates[name].append(processes[name].submit(measure, turn).result())
                print(name, *(f"{rate:.1f}" for rate in rates[name][-1]), file=sys.stderr)
        print_row(["Engine", *_COLUMNS, "Peak GB"])
        print_row(["---"] * 5)
        for name, turns in rates.items():
            cells = [
                f"{median(each):.1f} ({min(each):.1f} to {max(each):.1f})"
                for each in zip(*turns, strict=True)
            ]
            print_row([name, *cells, f"{processes[name].submit(_peak_gigabytes).result():.1f}"])


if __name__ == "__main__":
    main()
