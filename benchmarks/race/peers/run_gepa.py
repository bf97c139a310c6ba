"""GEPA's own package, rewriting the task's system message."""

import json
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gepa
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult
from gepa.core.adapter import EvaluationBatch
from job import Job
from openai import OpenAI

# Its authors advise the smallest validation set that is still typical, and the rest for reflection.
_VALIDATION_SHARE = 0.3
# The sampling of SmolLM3's own generation_config.json.
_REFLECTION = {"temperature": 0.6, "top_p": 0.95}

job = Job.from_standard_input()
client = OpenAI(base_url=job.server, api_key="none", max_retries=0, timeout=None)


def chat(messages: Sequence[Any], lane: str | None = job.lane, **settings: Any) -> str:
    settings = {"temperature": 0.0, "max_tokens": job.max_tokens, **settings}
    reply = client.with_options(base_url=lane).chat.completions.create(
        model=job.model, messages=messages, **settings
    )
    return reply.choices[0].message.content or ""


def reflect(prompt: str) -> str:
    return chat([{"role": "user", "content": prompt}], max_tokens=job.writing_tokens, **_REFLECTION)


def grade(example: dict[str, Any], reply: str) -> EvaluationResult:
    score = job.score(reply, example["answer"])
    if score == 1:
        return EvaluationResult(score, "The response is correct.")
    wanted = "It should have ended with" if job.reasons else "The whole response should have been"
    caution = "A" if job.reasons else "Other words lower the score, and a"
    return EvaluationResult(
        score,
        f"The response scored {score:.2f} of 1. {wanted}: {example['reply']}\n"
        f"{caution} response is cut off after {job.max_tokens} tokens.",
    )


class SideBySide(DefaultAdapter):
    """The default adapter, which asks a plain function one question at a time, made concurrent."""

    def evaluate(self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False) -> Any:  # noqa: FBT001, FBT002
        evaluate = super().evaluate
        with ThreadPoolExecutor(job.in_flight) as pool:
            parts = list(pool.map(lambda example: evaluate([example], candidate, capture_traces), batch))
        return EvaluationBatch(
            outputs=[part.outputs[0] for part in parts],
            scores=[part.scores[0] for part in parts],
            trajectories=[part.trajectories[0] for part in parts] if capture_traces else None,
        )


def learn() -> None:
    examples = [{**row, "input": job.human.format(**row["inputs"])} for row in job.train]
    random.Random(0).shuffle(examples)  # a file keeps the questions of one passage together
    validation = round(_VALIDATION_SHARE * len(examples))
    result = gepa.optimize(
        seed_candidate={"system_prompt": job.system},
        trainset=examples[validation:],
        valset=examples[:validation],
        adapter=SideBySide(chat, grade),
        reflection_lm=reflect,
        # Asked between iterations, so the last one may pass the budget. The race reports the true count.
        stop_callbacks=lambda _: job.is_out_of_calls(),
        seed=0,
    )
    job.learned.write_text(json.dumps(result.best_candidate), encoding="utf-8")


def answer(inputs: dict[str, str], lane: str) -> str:
    system = {"role": "system", "content": json.loads(job.learned.read_bytes())["system_prompt"]}
    return chat([system, {"role": "user", "content": job.human.format(**inputs)}], lane)


if job.questions is None:
    learn()
else:
    job.answer_with(answer)
