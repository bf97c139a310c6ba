"""How often the 8-bit model's top token is the unquantised model's, on the tasks' dev prompts and answers."""

import argparse
import json
from collections.abc import Iterator
from os.path import commonprefix
from pathlib import Path

import torch

from benchmarks.common import print_row
from langchain_adareason import LocalChatModel
from langchain_adareason.models.local.attention import Span
from langchain_adareason.models.local.job import Job, Sampling
from langchain_adareason.models.local.loading import Loaded, load
from langchain_adareason.models.local.template import Template

_ROWS = {"tickets": 12, "bookings": 12, "passages": 6}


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


def _share(same: torch.Tensor) -> str:
    return f"{same.float().mean():.1%} of {len(same):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", type=Path, help="The folder of tickets.json, bookings.json and passages.json."
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    options = parser.parse_args()
    models = [load(options.model, "cpu", precision) for precision in ("int8", "full")]
    print_row(["Task", "In the prompts", "In the answers", "In both"])
    print_row(["---"] * 4)
    found = []
    for name, rows in _ROWS.items():
        task = json.loads((options.tasks / f"{name}.json").read_text())
        rounded, full = (_top_tokens(model, task, rows) for model in models)
        found.append(same := list(map(torch.eq, rounded, full)))
        print_row([name, *map(_share, [*same, torch.cat(same)])])
    same = list(map(torch.cat, zip(*found, strict=True)))
    print_row(["All", *map(_share, [*same, torch.cat(same)])])


if __name__ == "__main__":
    main()
