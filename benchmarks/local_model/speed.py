"""Tokens a second and peak memory of the local model, beside another checkout's and llama.cpp's.

Each engine runs on one thread, in a process of its own. Time is the processor's, so other work matters little.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from operator import sub
from pathlib import Path
from statistics import median
from typing import Any

_READ, _WRITTEN, _BATCH = 512, 12, 16
_COLUMNS = ["Reading", "Writing, 1 call", f"Writing, {_BATCH} calls"]


def _prefer(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))


def _ours(fields: dict[str, Any], turn: int) -> list[float]:
    import torch

    from langchain_adareason import LocalChatModel  # in the engine's process, from its checkout

    torch.set_num_threads(1)
    model = LocalChatModel(device="cpu", **fields)

    def rate(prompts: list[Any], max_tokens: int, counted: str) -> float:
        start = time.process_time()
        replies = model.batch(prompts, max_tokens=max_tokens)
        return sum(reply.usage_metadata[counted] for reply in replies) / (time.process_time() - start)

    # Without SmolLM3's header, so that only three tokens are known from the turn before.
    long = [("system", f"/system_override{turn}"), ("human", " word" * (_READ - 16))]
    stories = [[("system", "Tell a long story."), ("human", chr(ord("A") + each))] for each in range(_BATCH)]
    model.batch(stories, max_tokens=1)  # loads the model, and leaves these prompts read
    return [
        rate([long], 1, "input_tokens"),
        rate(stories[:1], _WRITTEN, "output_tokens"),
        rate(stories, _WRITTEN, "output_tokens"),
    ]


def _llama_cpp(program: Path, gguf: Path, _turn: int) -> list[float]:
    def rate(read: int, calls: int, phase: str) -> float:
        sizes = {"-npp": read, "-ntg": _WRITTEN, "-npl": calls, "-c": 4096, "-t": 1}
        flags = [str(part) for pair in sizes.items() for part in pair]
        command = [program, "-m", gguf, *flags, "--output-format", "jsonl"]
        before = os.times()
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        _, _, user, system, elapsed = map(sub, os.times(), before)
        # It times itself by the wall clock, so allow for the share of a core that it had.
        speed = json.loads(next(line for line in lines if line.startswith("{")))[f"speed_{phase}"]
        return speed * elapsed / (user + system)

    return [rate(_READ, 1, "pp"), rate(4, 1, "tg"), rate(4, _BATCH, "tg")]


def _peak_gigabytes() -> float:
    kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return max(resource.getrusage(kind).ru_maxrss for kind in kinds) * 1024 / 1e9  # as Linux counts


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--precision", nargs="+", default=["auto"], choices=["auto", "full", "int8"])
    parser.add_argument("--checkout", type=Path, help="Another version of this repository.")
    parser.add_argument("--llama-cpp", type=Path, nargs=2, metavar=("LLAMA_BATCHED_BENCH", "GGUF"))
    parser.add_argument("--turns", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    from benchmarks.common import print_row  # not at the top, which each engine's process runs too

    options = _options()
    here = Path(__file__).parents[2]
    engines: dict[str, tuple[Path, Callable[[int], list[float]]]] = {}
    if options.checkout:
        engines[options.checkout.name] = options.checkout, partial(_ours, {"model": options.model})
    for precision in options.precision:
        engines[precision] = here, partial(_ours, {"model": options.model, "precision": precision})
    if options.llama_cpp:
        engines["llama.cpp"] = here, partial(_llama_cpp, *options.llama_cpp)

    print_row(["Engine", *_COLUMNS, "Peak GB"])
    print_row(["---"] * 5)
    for name, (checkout, measure) in engines.items():
        with ProcessPoolExecutor(1, get_context("spawn"), _prefer, (checkout,)) as process:
            rates = zip(*process.map(measure, range(options.turns)), strict=True)
            cells = [f"{median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in rates]
            print_row([name, *cells, f"{process.submit(_peak_gigabytes).result():.1f}"])


if __name__ == "__main__":
    main()
