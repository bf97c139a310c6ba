"""Reading every training question as the user's program will send it, before any trial."""

import base64
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel

from langchain_adareason.evaluation.episodes import Runner
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.journal import Journal
from langchain_adareason.models.messages import question_text
from langchain_adareason.policy.estimate import episode_cost, estimate_run
from langchain_adareason.policy.form_guesser import FormGuesser
from langchain_adareason.policy.policy import text_to_embed
from langchain_adareason.policy.question_rule import QuestionRule
from langchain_adareason.policy.reader import Reader, Reading
from langchain_adareason.policy.setup import Setup
from langchain_adareason.policy.worked_examples import WorkedExamples
from langchain_adareason.tasks.forms import infer_forms


@dataclass(frozen=True, slots=True)
class Survey:
    """The training questions, and then the held-out ones, as a policy sees them."""

    reader: Reader
    reading: Reading
    episode_cost: Spend
    spend: Spend
    """On other models that the program calls ahead of the one in training."""


class _Record(BaseModel):
    """Journaled, since a retriever or a hosted embedder may answer otherwise when the run is resumed."""

    messages: list[str]
    questions: list[str]
    rule: QuestionRule
    embeddings: str
    episode_cost: Spend
    spend: Spend


def survey(setup: Setup, journal: Journal, runner: Runner) -> Survey:
    """Claim the journal for this run, and read the questions or take them from it."""
    journal.claim(setup.identity)
    recorded = journal.get("survey")
    record = _Record(**recorded) if recorded else _record(setup, runner)
    if recorded is None:
        # The run itself is handed its examples again. This copy says what the episodes' numbers refer to.
        journal.put("examples", setup.examples)
        journal.put("survey", record)
    embeddings = (
        np.frombuffer(base64.b64decode(record.embeddings), "<f4")
        .reshape(len(record.messages), -1)
        .astype(float)
    )
    training = setup.task.training
    known = embeddings[: len(training)]
    shown = WorkedExamples.of(training, known) if setup.space.offers("worked_examples") else None
    reader = Reader(record.rule, FormGuesser.fit(known, infer_forms(training)), shown)
    reading = reader.read(record.messages, record.questions, embeddings)
    return Survey(reader, reading, record.episode_cost, record.spend)


def _record(setup: Setup, runner: Runner) -> _Record:
    requests = runner.side_by_side([partial(setup.first_request, e, runner.gate) for e in setup.examples])
    for warning in estimate_run(setup, requests).warnings:
        warnings.warn(warning, stacklevel=5)
    messages = [question_text(request.messages) for request in requests]
    rule = QuestionRule.fit(messages, [example.text for example in setup.examples])
    questions = [
        r.named_question or rule.question(message) for r, message in zip(requests, messages, strict=True)
    ]
    vectors = setup.embeddings.embed_documents([text_to_embed(question) for question in questions])
    return _Record(
        messages=messages,
        questions=questions,
        rule=rule,
        embeddings=base64.b64encode(np.array(vectors, "<f4").tobytes()).decode(),
        episode_cost=episode_cost(setup, requests),
        spend=runner.gate.spend,
    )
