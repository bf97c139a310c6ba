"""GEPA's own package, improving a system prompt."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gepa
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult
from gepa.core.adapter import EvaluationBatch
from job import Job
from openai import OpenAI

# Its authors advise the smallest validation set that is still typical, and the rest for reflection.
_VALIDATION_SHARE = 0.3

job = Job.from_standard_input()
client = OpenAI(base_url=job.base_url, api_key="none", max_retries=0, timeout=None)


def chat(messages: Sequence[Any], temperature: float = 0.0, room: int = 1) -> str:
    reply = client.chat.completions.create(
        model=job.model, messages=messages, temperature=temperature, max_tokens=room * job.max_tokens
    )
    return reply.choices[0].message.content or ""


def reflect(prompt: str) -> str:
    return chat([{"role": "user", "content": prompt}], temperature=1.0, room=2)


def grade(example: dict[str, Any], output: str) -> EvaluationResult:
    score = job.grade(example["id"], output)
    outcome = "The answer is right" if score else "The answer is wrong or could not be read"
    return EvaluationResult(score, f"{outcome}: it should be {example['answer']}.")


class SideBySide(DefaultAdapter):
    """The default adapter, which asks a plain function one question at a time, made concurrent."""

    def evaluate(self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False) -> Any:  # noqa: FBT001, FBT002
        evaluate = super().evaluate
        with ThreadPoolExecutor(job.concurrency) as pool:
            parts = list(pool.map(lambda example: evaluate([example], candidate, capture_traces), batch))
        return EvaluationBatch(
            outputs=[part.outputs[0] for part in parts],
            scores=[part.scores[0] for part in parts],
            trajectories=[part.trajectories[0] for part in parts] if capture_traces else None,
        )


def learn(training: list[dict[str, str]]) -> None:
    examples = [{**example, "input": example["question"], "additional_context": {}} for example in training]
    validation = round(_VALIDATION_SHARE * len(examples))
    result = gepa.optimize(
        seed_candidate={"system_prompt": job.instruction},
        trainset=examples[validation:],
        valset=examples[:validation],
        adapter=SideBySide(chat, grade),
        reflection_lm=reflect,
        # Asked between iterations, so the last one may pass the budget. The race reports the true count.
        stop_callbacks=lambda _: job.is_out_of_calls(),
        seed=0,
    )
    Path(job.learned).write_text(result.best_candidate["system_prompt"], encoding="utf-8")


def answer(questions: list[str]) -> None:
    system = {"role": "system", "content": Path(job.learned).read_text(encoding="utf-8")}
    with ThreadPoolExecutor(job.concurrency) as pool:
        job.hand_in(list(pool.map(lambda text: chat([system, {"role": "user", "content": text}]), questions)))


if job.training:
    learn(job.training)
else:
    answer(job.questions or [])
