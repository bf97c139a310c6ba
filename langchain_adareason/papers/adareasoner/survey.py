"""Reading every training question as the user's program will send it, before any trial."""

import base64
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from langchain_adareason.graph.embedder import Retried
from langchain_adareason.graph.setup import other_prompt
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.messages import question_text
from langchain_adareason.papers.adareasoner.estimate import trial_cost
from langchain_adareason.papers.adareasoner.setup import TrainingSetup
from langchain_adareason.policy.actions.chooser import Chooser
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.pool import Pool
from langchain_adareason.policy.features.question_rule import QuestionRule, text_to_embed
from langchain_adareason.policy.features.questions import Questions
from langchain_adareason.policy.features.worked_examples import worked_pool
from langchain_adareason.policy.layout import ANY_PROMPT
from langchain_adareason.policy.matching import find
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.session import Session
from langchain_adareason.tasks.forms import AnswerForm, infer_forms


@dataclass(frozen=True, slots=True)
class SurveyedQuestions:
    """The training questions, and then the held-out ones, as a policy sees them."""

    chooser: Chooser
    rule: QuestionRule
    messages: list[str]
    forms: list[AnswerForm | None]
    questions: Questions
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
    if not (setup.preview.calls_ahead or session.results()):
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
    shown = worked_pool(training, known, setup.redact) if space.offers("worked_examples") else Pool()
    chooser = Chooser(space, FormGuesser.fit(known, infer_forms(training)), shown)
    forms, questions = chooser.read(record.questions, embeddings)
    return SurveyedQuestions(
        chooser, record.rule, record.messages, forms, questions, record.episode_cost, record.spend
    )


def any_prompt(rule: QuestionRule) -> SitePolicy:
    """For a policy that treats every prompt alike, and finds the question by this rule."""
    return SitePolicy(ANY_PROMPT.model_copy(update={"rule": rule}))


def _record(setup: TrainingSetup, session: Session) -> _Embedded:
    examples = session.task.examples
    requests = list(session.first_requests(examples).values())
    messages = [question_text(request.messages) for request in requests]
    rule = QuestionRule.fit(messages, [example.text for example in examples])
    sites = setup.base.sites if setup.base else ()
    found = [(each, find(sites, each)) for each in map(Asked.of, requests)]
    if sites and not any(site for _, site in found):
        raise other_prompt()
    questions = [(site or any_prompt(rule)).layout.question(each) for each, site in found]
    embeddings = Retried(setup.embeddings, session.gate)
    vectors = embeddings.embed_documents([text_to_embed(question) for question in questions])
    return _Embedded(
        messages=messages,
        questions=questions,
        rule=rule,
        embeddings=base64.b64encode(np.array(vectors, "<f4").tobytes()).decode(),
        episode_cost=trial_cost(setup, Preview.seen(requests)),
        spend=session.gate.spend if setup.preview.calls_ahead else Spend(),
    )
