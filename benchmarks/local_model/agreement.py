"""How often the 8-bit model's top token is the unquantised model's, on the tasks' dev prompts and answers."""

import argparse
import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from os.path import commonprefix
from pathlib import Path

import torch

from benchmarks.common import print_row
from langchain_adareason import LocalChatModel
from langchain_adareason.models.local.attention import Span
from langchain_adareason.models.local.job import Job, Precision, Sampling
from langchain_adareason.models.local.loading import Loaded, load
from langchain_adareason.models.local.template import Template

_ROWS = {"tickets": 12, "bookings": 12, "passages": 4}


def _texts(model: Loaded, task: dict, rows: int) -> Iterator[tuple[list[int], list[int]]]:
    """The tokens of each row's prompt, and of its right answer."""
    template = Template(model.tokenizer)
    for row in task["dev"][:: len(task["dev"]) // rows][:rows]:  # neighbours share a passage
        question = task["human"].format(question=row["question"], **row.get("variables", {}))
        call = Job(
            messages=[{"role": "system", "content": task["system"]}, {"role": "user", "content": question}],
            settings=Sampling(temperature=0, max_tokens=1, top_p=1),
            thinking=False,
            today=LocalChatModel().today,
            max_batch_size=1,
            send=print,
        )
        answer = row["answer"] if isinstance(row["answer"], str) else json.dumps(row["answer"])
        yield template.encode(call)[0], model.tokenizer.encode(answer, add_special_tokens=False)


@torch.inference_mode()
def _top_tokens(model: Loaded, task: dict, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The top token at each position of the prompts and of the answers. A start that rows share counts once."""
    cache, previous = model.new_cache(2048), []
    in_prompts, in_answers = [], []
    for prompt, answer in _texts(model, task, rows):
        start, tokens = len(commonprefix([previous, prompt[:-1]])), prompt + answer
        output = model.network(
            input_ids=torch.tensor([tokens[start:]]),
            position_ids=torch.arange(start, len(tokens))[None],
            use_cache=False,
            spans=[Span(cache, start, len(tokens))],
        )
        top = output.logits[0].argmax(-1)
        in_prompts.append(top[: -len(answer) - 1])
        in_answers.append(top[-len(answer) - 1 :])
        previous = tokens
    return torch.cat(in_prompts), torch.cat(in_answers)


def _all_top_tokens(name: str, precision: Precision, tasks: Path) -> list[list[list[int]]]:
    model = load(name, "cpu", precision)
    return [
        [top.tolist() for top in _top_tokens(model, json.loads((tasks / f"{task}.json").read_bytes()), rows)]
        for task, rows in _ROWS.items()
    ]


def _share(same: torch.Tensor) -> str:
    return f"{same.float().mean():.1%} of {len(same):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", type=Path, help="The folder of tickets.json, bookings.json and passages.json."
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    options = parser.parse_args()
    measure = partial(_all_top_tokens, options.model, tasks=options.tasks)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:  # one model in memory
        tops = list(pool.map(measure, ["int8", "full"]))
    print_row(["Task", "In the prompts", "In the answers", "In both"])
    print_row(["---"] * 4)
    found = []
    for name, rounded, full in zip(_ROWS, *tops, strict=True):
        same = [torch.tensor(a) == torch.tensor(b) for a, b in zip(rounded, full, strict=True)]
        found.append(same)
        print_row([name, *map(_share, [*same, torch.cat(same)])])
    same = list(map(torch.cat, zip(*found, strict=True)))
    print_row(["All", *map(_share, [*same, torch.cat(same)])])


if __name__ == "__main__":
    main()
