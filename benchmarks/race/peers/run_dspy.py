"""DSPy's BootstrapFewShot, or with the option `neighbours` its KNNFewShot.

The program is a ChainOfThought where the task reasons, and a Predict elsewhere.
"""

import json
import os
from typing import Any, Literal

import dspy
from dspy.utils.exceptions import AdapterParseError
from job import Job
from typing_extensions import TypedDict

_ROOM_FOR_MARKERS = 64
"""Tokens beyond the task's limit, since DSPy's format wraps each reply."""

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # or it fetches a price list
job = Job.from_standard_input()
wants_object = isinstance(job.train[0]["answer"], dict)


class SchemaBoundLM(dspy.LM):
    """DSPy cannot tell that this server enforces JSON schemas, which helps its second try at a reply."""

    # DSPy's schema makes every key required, so an object could leave none out.
    supported_params = frozenset(() if wants_object else {"response_format"})
    supports_response_schema = True


def model(lane: str) -> dspy.LM:
    return SchemaBoundLM(
        f"openai/{job.model}",
        api_base=lane,
        api_key="none",
        temperature=0.0,
        max_tokens=job.max_tokens + _ROOM_FOR_MARKERS,
        cache=False,
        num_retries=0,
        timeout=3600,
    )


def answer_type() -> Any:
    """An object with the references' keys, one of the labels that the prompt lists, or text."""
    answers = [row["answer"] for row in job.train]
    if wants_object:
        kinds = {key: type(value) for answer in answers for key, value in answer.items()}
        return TypedDict("Details", dict(sorted(kinds.items())), total=False)
    return Literal[*sorted(set(answers))] if all(answer in job.system for answer in answers) else str


def reply_in(prediction: dspy.Prediction) -> str:
    return prediction.answer if isinstance(prediction.answer, str) else json.dumps(prediction.answer)


def metric(example: dspy.Example, prediction: dspy.Prediction, _trace: Any = None) -> float:
    return job.score(reply_in(prediction), example.answer)


def answer(inputs: dict[str, str], lane: str) -> str:
    try:
        with dspy.context(lm=model(lane)):
            return reply_in(program(**inputs))
    except AdapterParseError:
        return ""


fields = dict.fromkeys(job.train[0]["inputs"], str)
signature = dspy.Signature(
    {**{name: (str, dspy.InputField()) for name in fields}, "answer": (answer_type(), dspy.OutputField())},
    job.system,
)
program = (dspy.ChainOfThought if job.reasons else dspy.Predict)(signature)
examples = [dspy.Example(**row["inputs"], answer=row["answer"]).with_inputs(*fields) for row in job.train]
neighbours = job.options.get("neighbours")

if job.questions is None and not neighbours:
    dspy.configure(lm=model(job.lane))
    # Without the threshold, a partly right answer would become a demonstration. An unparsable reply is an
    # error, and by default ten of them end the run.
    optimiser = dspy.BootstrapFewShot(metric=metric, metric_threshold=1.0, max_errors=len(examples) + 1)
    optimiser.compile(program, trainset=examples).save(job.learned)
elif job.questions is not None:
    if neighbours:
        # By default it also bootstraps the neighbours of each question, at a call each: more than the budget.
        program = dspy.KNNFewShot(
            neighbours,
            examples,
            dspy.Embedder(job.embed, caching=False),
            max_bootstrapped_demos=0,
            max_labeled_demos=neighbours,
        ).compile(program)
    else:
        program.load(job.learned)
    job.answer_with(answer)
