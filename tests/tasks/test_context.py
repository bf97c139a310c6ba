"""What reaches the model of the columns beside a question."""

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason import AdvCoT, Prompts, evaluate, load_examples
from langchain_adareason.errors import UsageError
from tests.support.world import FunctionModel

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

Q, PASSAGE = "Where is the ladder?", "We keep the ladder in the loft all winter."
ROW = {"question": Q, "answer": "loft"}
CHAT = [
    ("system", "Be brief."),
    ("user", "Hello"),
    ("assistant", "Ask away."),
    ("user", Q),
    ("assistant", "loft"),
]


def sent(row, program=lambda llm: llm, **options):
    seen = []
    model = FunctionModel(reply=lambda messages, _: seen.extend(messages) or "loft")
    evaluate({"m": program(model)}, load_examples([row], **options))
    return [message.text for message in seen]


@pytest.mark.parametrize("name", ["context", "Passage", "source_text", "policy document", "retrieved_chunks"])
def test_a_bare_model_gets_the_passage(name):
    assert sent({**ROW, name: PASSAGE, "row_id": 7}) == [f"{name}: {PASSAGE}\n\n{Q}"]


def test_lists_of_passages_and_headings_go_too():
    assert sent({**ROW, "contexts": ["One.", "Two."]}) == [f"contexts: One.\n\nTwo.\n\n{Q}"]
    assert sent({"title": "Lost", "text": Q, "label": "loft"}) == [f"title: Lost\n\n{Q}"]


def test_nothing_is_sent_twice():
    row = {**ROW, "context": PASSAGE}
    prompts = Prompts(generator={"instruction": "Read {context}"}, variables=["context"])
    for texts in (
        sent(row, question=["context", "question"]),
        sent(row, lambda llm: ChatPromptTemplate(["{context} {question}"]) | llm),
        sent(row, lambda llm: AdvCoT(model=llm, prompts=prompts)),
    ):
        assert "".join(texts).count(PASSAGE) == 1


def test_a_conversation_reaches_a_model_and_an_agent():
    assert sent({"messages": CHAT}) == ["Be brief.", "Hello", "Ask away.", Q]
    assert sent({"messages": CHAT[1:]}, create_agent) == ["Hello", "Ask away.", Q]


def test_a_result_is_not_sent_before_the_call_that_is_wanted():
    call = {"role": "assistant", "tool_calls": [{"name": "find", "args": {}}]}
    row = {"messages": [CHAT[3], call, ("tool", PASSAGE), CHAT[4]]}
    assert sent(row | {"tools": [{"name": "find"}]}) == [Q]
    assert sent(row, tool_calls=[]) == [f"tool_results: {PASSAGE}\n\n{Q}"]


@pytest.mark.parametrize(
    "columns",
    [
        {"solution": PASSAGE},
        {"answer_passage": PASSAGE},
        {"notes": PASSAGE},
        {"text": f"### Ask: {Q}\n### Reply: loft"},
        {"room": "loft"},
    ],
)
def test_what_may_give_the_answer_away_is_kept_back_and_named(columns):
    with pytest.warns(UserWarning, match=rf"not sent the columns \['{next(iter(columns))}'\].*question="):
        assert sent(ROW | columns) == [Q]


def test_the_outputs_of_langsmith_are_not_sent():
    assert sent({"inputs": {"question": Q}, "outputs": {"answer": "loft", "evidence": PASSAGE}}) == [Q]


def test_a_passage_that_the_users_prompt_leaves_out_is_named():
    with pytest.warns(UserWarning, match=r"not sent the columns \['context'\]"):
        assert sent({**ROW, "context": PASSAGE}, lambda llm: ChatPromptTemplate(["{question}"]) | llm) == [Q]


def test_unknown_prose_that_holds_the_answers_needs_a_choice():
    row = {**ROW, "diary": PASSAGE}
    with pytest.raises(UsageError, match=r"'diary'.*question=.*rationale='diary'"):
        sent(row)
    assert PASSAGE in sent(row, question=["diary", "question"])[0]
    assert sent(row, rationale="diary") == [Q]
