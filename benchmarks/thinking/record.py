"""Asking SmolLM3-3B each question once with thinking, and once without."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

from benchmarks.thinking.questions import SYSTEM, questions
from langchain_adareason import Example, LocalChatModel

RECORDING = Path(__file__).with_name("recorded.jsonl")
MODEL = "HuggingFaceTB/SmolLM3-3B"


def recorded(file: Path) -> dict[str, dict[str, Any]]:
    """By question."""
    rows = map(json.loads, file.read_text().splitlines() if file.exists() else [])
    return {row["question"]: row for row in rows}


def record(count: int = 200, cpu_minutes: float = 13, file: Path = RECORDING) -> None:
    """Add to FILE, until it has the first COUNT questions. None is begun after CPU_MINUTES."""
    model, known, lock = LocalChatModel(model=MODEL, max_tokens=1024), recorded(file), Lock()

    def reply(example: Example, *, thinking: bool) -> dict[str, Any]:
        messages = [("system", SYSTEM), ("human", example.text)]
        message = model.invoke(messages, thinking=thinking, logprobs=not thinking)
        tokens = message.response_metadata.get("logprobs", {}).get("content", [])
        return {
            "text": message.text,
            "usage": message.usage_metadata,
            "finish_reason": message.response_metadata["finish_reason"],
            "logprobs": [[each["token"], round(each["logprob"], 4)] for each in tokens],
        }

    def add(example: Example) -> None:
        if time.process_time() < 60 * cpu_minutes:
            replies = {"off": reply(example, thinking=False), "on": reply(example, thinking=True)}
            with lock, file.open("a") as lines:
                print(json.dumps({"question": example.text, **replies}), file=lines)

    new = {each.text: each for each in islice(questions(), count) if each.text not in known}
    with ThreadPoolExecutor(model.max_batch_size) as executor:
        list(executor.map(add, new.values()))
    print(f"{len(recorded(file))} questions are recorded, after {time.process_time() / 60:.1f} CPU-minutes.")
