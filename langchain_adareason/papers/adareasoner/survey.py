"""Reading every training question as the user's program will send it, before any trial."""

import base64
import warnings
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from langchain_adareason.models.budget import Spend
from langchain_adareason.models.messages import question_text
from langchain_adareason.papers.adareasoner.estimate import estimate_run, trial_cost
from langchain_adareason.papers.adareasoner.setup import TrainingSetup
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.question_rule import QuestionRule, text_to_embed
from langchain_adareason.policy.features.worked_examples import WorkedExamples
from langchain_adareason.policy.reader import Reader, Reading
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.session import Session
from langchain_adareason.tasks.forms import infer_forms


@dataclass(frozen=True, slots=True)
class SurveyedQuestions:
    """The training questions, and then the held-out ones, as a policy sees them."""

    space: ActionSpace
    reader: Reader
    reading: Reading
    trial_cost: Spend
    """What a trial is taken to cost until one has been seen."""
    spend: Spend
    """On other models that the program calls ahead of the one in training."""


class _Embedded(BaseModel):
    """Journaled, since a retriever or a hosted embedder may answer otherwise when the run is resumed."""

    messages: list[str]
    questions: list[str]
    rule: QuestionRule
    embeddings: str
    episode_cost: Spend
    spend: Spend


def survey(setup: TrainingSetup, session: Session) -> SurveyedQuestions:
    """Read the questions, or take them from the journal."""
    if not (setup.calls_ahead or session.results()):
        session.journal.put("survey", None)  # No trial vouches that the program is still the same.
    record = session.journal.fact("survey", _Embedded, lambda: _record(setup, session))
    # A later release may word a built-in space differently.
    space = session.journal.fact("space", ActionSpace, lambda: setup.space)
    embeddings = (
        np.frombuffer(base64.b64decode(record.embeddings), "<f4")
        .reshape(len(record.messages), -1)
        .astype(float)
    )
    training = session.task.training
    known = embeddings[: len(training)]
    redact = session.task.options.get("redact", True)
    shown = WorkedExamples.of(training, known, redact=redact) if space.offers("worked_examples") else None
    reader = Reader(record.rule, FormGuesser.fit(known, infer_forms(training)), shown)
    reading = reader.read(record.messages, record.questions, embeddings)
    return SurveyedQuestions(space, reader, reading, record.episode_cost, record.spend)


def _record(setup: TrainingSetup, session: Session) -> _Embedded:
    examples = session.task.examples
    requests = list(session.first_requests(examples).values())
    preview = Preview.seen(requests)
    for warning in estimate_run(setup, preview).warnings:
        warnings.warn(warning, stacklevel=6)
    messages = [question_text(request.messages) for request in requests]
    rule = QuestionRule.fit(messages, [example.text for example in examples])
    questions = [
        r.named_question or rule.question(message) for r, message in zip(requests, messages, strict=True)
    ]
    vectors = setup.embeddings.embed_documents([text_to_embed(question) for question in questions])
    return _Embedded(
        messages=messages,
        questions=questions,
        rule=rule,
        embeddings=base64.b64encode(np.array(vectors, "<f4").tobytes()).decode(),
        episode_cost=trial_cost(setup, preview),
        spend=session.gate.spend if setup.calls_ahead else Spend(),
    )
