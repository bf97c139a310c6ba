"""A newcomer's first mistakes are refused before any call, with what to type."""

import re
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser

from langchain_adareason import (
    ActionSpace,
    AdaReasoner,
    AdaReasonerMiddleware,
    AdvCoT,
    Budget,
    Example,
    Grade,
    LocalChatModel,
    Policy,
    Prices,
    Prompts,
    Reinforce,
    evaluate,
    tune,
)
from langchain_adareason.errors import UsageError
from tests.support.world import FunctionModel, WordEmbeddings, topic_examples

MODEL = FunctionModel(reply=lambda *_: "1")
CHAIN = MODEL | StrOutputParser()
POLICY = Policy.fixed("Be brief.")
RUN = SimpleNamespace(policy=POLICY)


class DataFrame:
    """Like pandas' own, it yields the names of its columns."""

    iloc = None

    def __iter__(self):
        return iter(["question", "answer"])


def tuned(model=MODEL, examples=None, **options):
    examples = topic_examples(12) if examples is None else examples
    return tune(model, examples, **{"embeddings": WordEmbeddings(), **options})


MISTAKES = {
    "Budget(400)": (lambda: Budget(400), "by name, as in Budget(calls=400)"),
    "Budget()": (Budget, "Budget(calls=400)"),
    "a misspelt cap": (lambda: Budget(call=400), "'call'. Did you mean `calls`?"),
    "Prices": (lambda: Prices(0.15, 0.6), "Prices(input=0.15, output=0.60)"),
    "Example": (lambda: Example("q", "a"), 'Example(question="...", answer="...")'),
    "an example's fields": (lambda: Example(input="q", output="a"), 'Example(question="...", answer="...")'),
    "Grade": (lambda: Grade(1.0), "Grade(score=1.0"),
    "LocalChatModel": (lambda: LocalChatModel("name"), 'LocalChatModel(model="'),
    "AdvCoT": (lambda: AdvCoT(MODEL), "AdvCoT(model=model, prompts=run.prompts)"),
    "ActionSpace": (lambda: ActionSpace("{question}"), "ActionSpace(template="),
    "Prompts": (lambda: Prompts("prompts.json"), "Prompts.load(path)"),
    "Reinforce": (lambda: Reinforce(0.1), "Reinforce(learning_rate="),
    "AdaReasoner": (lambda: AdaReasoner(MODEL, POLICY), "AdaReasoner(model=model, policy=run.policy)"),
    "llm for model": (lambda: AdaReasoner(llm=MODEL, policy=POLICY), "needs `model`, as in AdaReasoner("),
    "a run for a policy": (lambda: AdaReasoner(model=MODEL, policy=RUN), "Give `run.policy`"),
    "a folder for a policy": (lambda: AdaReasoner(model=MODEL, policy="out"), "Policy.load('out')"),
    "a run for the middleware": (lambda: AdaReasonerMiddleware(RUN), "Give `run.policy`"),
    "a run to start from": (lambda: tuned(start_from=RUN), "Give `run.policy`"),
    "Policy(folder)": (lambda: Policy("out"), "Policy.load('out')"),
    "a missing policy": (lambda: Policy.load("no-such-folder"), "the `run_dir` of a finished run"),
    "a chain to serve": (lambda: AdaReasoner(model=CHAIN, policy=POLICY), "build the chain or agent around"),
    "a chain for a model": (lambda: tuned(CHAIN), "program=lambda llm: prompt | llm"),
    "a name for a model": (lambda: tuned("openai:gpt-4o"), "init_chat_model('openai:gpt-4o')"),
    "a class for a model": (lambda: tuned(FunctionModel), "FunctionModel(...)"),
    "swapped": (lambda: tuned(topic_examples(12), MODEL), "The model comes first"),
    "an agent for a program": (lambda: tuned(program=create_agent(MODEL)), "lambda llm: create_agent(llm"),
    "a program of nothing": (lambda: tuned(program=lambda: CHAIN), "takes a chat model and returns"),
    "a program without return": (lambda: tuned(program=lambda _: None), "takes a chat model and returns"),
    "a program of a question": (
        lambda: tuned(program=lambda _: (FunctionModel(reply=MODEL.reply) | StrOutputParser()).invoke("Hi")),
        "takes a chat model and returns",
    ),
    "a DataFrame": (lambda: tuned(examples=DataFrame()), 'frame.to_dict("records")'),
    "tuples": (lambda: tuned(examples=[("q", "a")]), '{"question": ..., "answer": ...}'),
    "one dict": (lambda: tuned(examples={"question": "q", "answer": "a"}), "a list of rows"),
    "no examples": (lambda: tuned(examples=[]), "load_examples(path)"),
    "a misspelt option": (lambda: tuned(buget=Budget(calls=9)), "Did you mean `budget`?"),
    "an unknown option": (lambda: tuned(chain=CHAIN), "program, proposer"),
    "an option of evaluate": (lambda: evaluate({"a": CHAIN}, [], rewards=None), "Did you mean `reward`?"),
    "a name for embeddings": (lambda: tuned(embeddings="openai:small"), "init_embeddings("),
}


@pytest.mark.parametrize(("mistake", "cure"), MISTAKES.values(), ids=MISTAKES)
def test_the_error_says_what_to_type(mistake, cure):
    MODEL.calls.clear()
    with pytest.raises(UsageError, match=re.escape(cure)):
        mistake()
    assert not MODEL.calls


@pytest.mark.parametrize("name", ["model", "model_name", "model_id"])
def test_a_local_model_is_named_as_other_clients_name_theirs(name):
    assert LocalChatModel(**{name: "maker/other"}).model == "maker/other"


def test_a_dataset_that_is_not_loaded_first_keeps_the_names_of_its_classes():
    class Dataset(list):
        @property
        def features(self):
            return {"label": SimpleNamespace(names=["bad", "good"])}

    rows = Dataset({"text": f"Review {number}", "label": number % 2} for number in range(8))
    results = evaluate({"kind": lambda _: "good"}, rows)
    assert sorted(row.outcomes["kind"].score for row in results.rows) == [0] * 4 + [1] * 4


def test_a_misnamed_tool_is_caught_before_any_call(server):
    def weather(city: str) -> str:
        """Give the forecast."""

    examples = [
        Example(
            question=f"Rain in town {n}?", tool_calls=[{"name": "get_weather", "args": {"city": f"town {n}"}}]
        )
        for n in range(12)
    ]
    with pytest.raises(UsageError, match="Did you mean 'weather'"):
        tuned(server.openai(), examples, program=lambda llm: create_agent(llm, [weather]), allow_tools=True)
    assert not server.requests
