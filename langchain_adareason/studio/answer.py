"""Answering with verification as a graph (the paper's Figure 3), for Studio."""

from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.threads import Graph
from langchain_adareason.models.call import Call, Plan, run_plan
from langchain_adareason.models.names import cached_model
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.prompting.vote import Strategy, pick

_QUIET: Any = {"callbacks": []}
"""A streamed request can lose its log-probabilities, and streamed paths would interleave."""


class Question(BaseModel):
    """Answer a question several times, and let the verifier pick."""

    question: str = Field(
        default="A box holds 6 pens. How many pens are in 4 boxes?", description="The question to answer."
    )
    prompts_file: str | None = Field(
        default=None, description="A prompts.json from an optimisation. By default, the untrained prompts."
    )
    paths: int = Field(default=3, ge=1, le=32, description="Answers to sample.")
    strategy: Strategy = Field(default="best_of_n", description="How the answer is picked.")


class AnswerContext(BaseModel):
    """Models by name: local, local:NAME, or what init_chat_model takes."""

    model: str | None = Field(default=None, description="Writes the answers.")
    verifier: str | None = Field(default=None, description="Rates them. By default the same model.")


class _State(TypedDict, total=False):
    question: str
    prompts_file: str | None
    paths: int
    strategy: Strategy
    replies: list[str]
    confidences: list[float | None]
    confidence_from: list[str]
    answer: str


def create_answer_graph(model: str, *, folder: str | Path | None = None) -> Graph:
    """A generator and a verifier, on the model of this name unless the context names others."""
    files = Folder(folder)

    def open_run(state: _State, runtime: Runtime[AnswerContext]) -> tuple[Question, Prompts, AnswerContext]:
        form = Question.model_validate(state)
        prompts = Prompts.load(files.path(form.prompts_file)) if form.prompts_file else Prompts()
        names = AnswerContext.model_validate(runtime.context or {})
        return form, prompts, AnswerContext(**{role: files.model(name) for role, name in names if name})

    def generator(state: _State, runtime: Runtime[AnswerContext]) -> _State:
        form, prompts, context = open_run(state, runtime)
        messages = prompts.edit({}).rewrite([HumanMessage(form.question)])
        path = Call(cached_model(context.model or model), messages, {"temperature": prompts.path_temperature})

        def sample() -> Plan[list[AIMessage]]:
            return (yield [path] * (1 if form.strategy == "single" else form.paths))

        return {
            "question": form.question,
            "replies": [str(reply.text) for reply in run_plan(sample(), _QUIET)],
        }

    def verifier(state: _State, runtime: Runtime[AnswerContext]) -> _State:
        form, prompts, context = open_run(state, runtime)
        cases = [(form.question, reply) for reply in state["replies"]]
        rater = cached_model(context.verifier or context.model or model)
        judgements, _ = run_plan(prompts.judge.rate(rater, cases), _QUIET)
        confidences = [judgement.probability if judgement else None for judgement in judgements]
        chosen = pick(form.strategy, [prompts.procedure.read(*case) for case in cases], confidences)
        methods: list[str] = sorted({judgement.method for judgement in judgements if judgement})
        return {"confidences": confidences, "confidence_from": methods, "answer": state["replies"][chosen]}

    graph: Any = StateGraph(_State, AnswerContext, input_schema=Question, output_schema=_State)
    graph.add_sequence([generator, verifier])
    graph.add_edge(START, "generator")
    graph.add_edge("verifier", END)
    compiled: Graph = graph.compile(name="answer with verification")
    return compiled
