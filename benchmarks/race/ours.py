"""This library's optimisers, on the task's chain."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable

from benchmarks.race.heat import IN_FLIGHT, WRITING_TOKENS, Answerer, Heat
from benchmarks.race.results import Claim
from benchmarks.race.tasks import Inputs, Task
from langchain_adareason import AdaReasoner, AdvCoT, Budget, Example, Policy, optimize_prompt, tune
from langchain_adareason.graph.learn import learn
from langchain_adareason.graph.state import Node
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.results import PolicyRun
from langchain_adareason.tuning.preset import TUNE
from langchain_adareason.tuning.search import Search
from langchain_adareason.tuning.setup import TuningSetup


def policy(heat: Heat, optimiser: Callable[..., PolicyRun], **options: Any) -> Answerer:
    return _serving(heat, _optimise(heat, optimiser, **options).policy)


def tuned(heat: Heat) -> Answerer:
    run = _optimise(heat, tune, embeddings=heat.lane.server)
    report, sends = run.report, "; ".join(site.recipe.name for site in run.policy.sites)
    heat.claims.append(Claim(verdict=report.verdict, gain=report.gain, sends=sends))
    return _serving(heat, run.policy)


def its_examples(heat: Heat) -> Answerer:
    """What `tune` hands back, with nothing but its examples."""

    def bare(site: SitePolicy) -> SitePolicy:
        recipe = site.recipe
        return replace(site, recipe=Recipe(count=recipe.count, nearest=recipe.nearest, worked=recipe.worked))

    whole = _optimise(heat, tune, embeddings=heat.lane.server).policy
    return _serving(heat, whole.but(map(bare, whole.sites)))


class _Opening(Search):
    """Ends with the change that `tune` makes untried."""

    def after_opening(self) -> Node:
        self.scored = self.proposals.policy(self.state.recipes)
        return "verifier"


def opening(heat: Heat) -> Answerer:
    def open_only(model: BaseChatModel, examples: list[Example], **options: Any) -> PolicyRun:
        return learn(replace(TUNE, begin=_Opening), TuningSetup.of(model, examples, options))

    return _serving(heat, _optimise(heat, open_only, embeddings=heat.lane.server).learned)


def prompts(heat: Heat) -> Answerer:
    writer = heat.lane.chat_model(WRITING_TOKENS)
    run = _optimise(heat, optimize_prompt, proposer=writer, discriminator=writer)
    return heat.answering_with(lambda llm: _program(heat.task, AdvCoT(model=llm, prompts=run.prompts)))


def _serving(heat: Heat, policy: Policy) -> Answerer:
    return heat.answering_with(lambda llm: _program(heat.task, AdaReasoner(model=llm, policy=policy)))


def _program(task: Task, llm: BaseChatModel) -> Runnable[Inputs, str]:
    return ChatPromptTemplate([SystemMessage(task.system), ("human", task.human)]) | llm | StrOutputParser()


def _optimise(heat: Heat, optimiser: Callable[..., Any], **options: Any) -> Any:
    """With no `run_dir`: a journal would hide calls from the server, and outlive a change to the optimiser."""
    task = heat.task
    run = optimiser(
        heat.lane.chat_model(task.max_tokens),
        [
            Example(question=row.question, answer=row.reply, variables=row.variables, id=str(index))
            for index, row in enumerate(task.train)
        ],
        program=partial(_program, task),
        reward=lambda output, example: task.score(output, task.train[int(example.id)]),
        budget=Budget(calls=heat.calls),
        max_concurrency=IN_FLIGHT,
        **options,
    )
    (heat.folder / "report.txt").write_text(str(run.report), encoding="utf-8")
    run.report.save(heat.folder)
    return run
