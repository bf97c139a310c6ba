"""DSPy's BootstrapFewShot, on a chain-of-thought module."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError
from job import Job


class SchemaBoundLM(dspy.LM):
    """DSPy cannot tell that a local server enforces JSON schemas, and a small model needs that to keep a format."""

    supported_params = frozenset({"response_format"})
    supports_response_schema = True


os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # or it fetches a price list
job = Job.from_standard_input()
model = SchemaBoundLM(
    f"openai/{job.model}",
    api_base=job.base_url,
    api_key="none",
    temperature=0.0,
    max_tokens=job.max_tokens,
    cache=False,
    num_retries=0,
    timeout=3600,
)
dspy.configure(lm=model, adapter=dspy.JSONAdapter())
program = dspy.ChainOfThought("question -> answer")


def is_right(example: Any, prediction: Any, trace: Any = None) -> bool:  # noqa: ARG001
    return job.grade(example.id, prediction.answer) == 1


def learn(training: list[dict[str, str]]) -> None:
    examples = [dspy.Example(**example).with_inputs("question") for example in training]
    # An unparsable reply counts as an error, and by default ten of them end the run.
    optimiser = dspy.BootstrapFewShot(
        metric=is_right, max_bootstrapped_demos=4, max_labeled_demos=0, max_errors=len(examples)
    )
    optimiser.compile(program, trainset=examples[: job.calls]).save(job.learned)


def answer(question: str) -> str:
    try:
        return program(question=question).answer
    except AdapterParseError:
        return ""


if job.training:
    learn(job.training)
else:
    program.load(job.learned)
    with ThreadPoolExecutor(job.concurrency) as pool:
        job.hand_in(list(pool.map(answer, job.questions or [])))
