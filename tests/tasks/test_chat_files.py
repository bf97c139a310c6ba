"""Chat and fine-tuning files: whole conversations, tool calls, and the dataset's own keys."""

import csv
import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from langchain_adareason import Example, load_examples
from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.rewards import RuleReward

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

Q, PROSE = "Swap order 7 for a lamp.", "I have cancelled order 7, and a new lamp is on its way to you."
CALLS = [{"name": "cancel", "args": {"order": 7}}, {"name": "buy", "args": {"item": "lamp"}}]
RESULTS = ["cancelled", "bought"]
IDS = ["call00001", "call00002"]
PAIRS = list(zip(CALLS, RESULTS, IDS, strict=True))
MESSAGES = [
    HumanMessage(Q),
    AIMessage("", tool_calls=[{**call, "id": each} for call, _, each in PAIRS]),
    *(ToolMessage(result, tool_call_id=each) for _, result, each in PAIRS),
    AIMessage(PROSE),
]


def user(content):
    return {"role": "user", "content": content}


def said(content):
    return {"role": "assistant", "content": content}


def written(call):
    return {"name": call["name"], "arguments": json.dumps(call["args"])}


def calling(*calls, ids=IDS):
    listed = [{"id": i, "type": "function", "function": written(c)} for c, i in zip(calls, ids, strict=False)]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def returned(result, call_id=IDS[0]):
    return {"role": "tool", "tool_call_id": call_id, "content": result}


def one(row, **options):
    [example] = load_examples([row], **options)
    return example


CHATS = {
    "openai": [user(Q), calling(*CALLS), *map(returned, RESULTS, IDS), said(PROSE)],
    "responses": [
        user([{"type": "input_text", "text": Q}]),
        *({"type": "function_call", "id": "fc", "call_id": i, **written(c)} for c, _, i in PAIRS),
        *({"type": "function_call_output", "call_id": i, "output": r} for _, r, i in PAIRS),
        said(PROSE),
    ],
    "anthropic": [
        user(Q),
        said([{"type": "tool_use", "id": i, "name": c["name"], "input": c["args"]} for c, _, i in PAIRS]),
        user(
            [
                {"type": "tool_result", "tool_use_id": i, "content": [{"type": "text", "text": r}]}
                for _, r, i in PAIRS
            ]
        ),
        said([{"type": "thinking", "thinking": "All done."}, {"type": "text", "text": PROSE}]),
    ],
    "bedrock": [
        user([{"text": Q}]),
        said([{"toolUse": {"toolUseId": i, "name": c["name"], "input": c["args"]}} for c, _, i in PAIRS]),
        user([{"toolResult": {"toolUseId": i, "content": [{"text": r}]}} for _, r, i in PAIRS]),
        said([{"text": PROSE}]),
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": Q}]},
        {"role": "model", "parts": [{"text": None, "functionCall": call} for call in CALLS]},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": c["name"], "response": r}} for c, r, _ in PAIRS],
        },
        {"role": "model", "parts": [{"text": PROSE}]},
    ],
    "sharegpt": [
        {"from": "human", "value": Q},
        {"from": "function_call", "value": json.dumps([written(call) for call in CALLS])},
        *({"from": "observation", "value": result} for result in RESULTS),
        {"from": "gpt", "value": PROSE},
    ],
    "objects": MESSAGES,
    "dicts": messages_to_dict(MESSAGES),
    "dumps": list(map(dumpd, MESSAGES)),
}


@pytest.mark.parametrize("name", CHATS)
def test_every_call_after_the_question_is_wanted_and_prose_is_not(name):
    example = one({"messages": CHATS[name]})
    assert example == Example(question=Q, tool_calls=CALLS, variables={"tool_results": "cancelled\nbought"})
    assert json.loads(json.dumps(example.source))["outputs"]["messages"][-1] == said(PROSE)


@pytest.mark.parametrize("name", CHATS)
def test_earlier_calls_and_results_are_kept_as_messages(name):
    example = one({"messages": [SystemMessage("Be brief."), *CHATS[name], user("Thanks"), said("welcome")]})
    whole = [SystemMessage("Be brief."), *MESSAGES, HumanMessage("Thanks")]
    assert example == Example(messages=whole, answer="welcome", variables=example.variables)
    assert list(example.variables) == ["system_prompt", "history"]


def test_calls_in_several_rounds_are_all_wanted():
    legacy = [{"role": "assistant", "function_call": written(call)} for call in CALLS]
    result = {"role": "function", "name": "cancel", "content": "cancelled"}
    for row in (
        {"messages": [user(Q), legacy[0], result, legacy[1]]},
        {"messages": [user(Q), legacy[0], result, legacy[1], result]},
        {"prompt": [user(Q), legacy[0], result], "completion": [legacy[1]]},
        {"inputs": {"ask": Q}, "outputs": {"messages": CHATS["openai"]}},
    ):
        assert (one(row).question, one(row).tool_calls) == (Q, CALLS)


def test_rows_that_a_tool_found_and_a_providers_own_blocks_are_no_pictures():
    found = [{"id": 7, "type": "order"}]
    searched = said([{"type": "server_tool_use", "name": "web_search"}, {"type": "text", "text": "Yes"}])
    example = one(
        {"messages": [user(Q), calling(CALLS[0]), returned(found), searched, user("Sure?"), searched]}
    )
    assert [each.content for each in example.messages[2:]] == [json.dumps(found), "Yes", "Sure?"]


def test_results_find_their_calls_in_any_order():
    asked, calls, results, reply = CHATS["gemini"]
    chat = [
        asked,
        calls,
        {**results, "parts": results["parts"][::-1]},
        reply,
        user("Thanks"),
        said("welcome"),
    ]
    assert one({"contents": chat}).messages[2:4] == [MESSAGES[3], MESSAGES[2]]


@pytest.mark.parametrize(
    ("closings", "answers"),
    [
        (["14", "Seven pairs. The answer is 14."], ["14", "14"]),
        (["billing", "delivery"], ["billing", "delivery"]),
        (["Lyon", "Lyon"], ["Lyon", "Lyon"]),
        (['{"city": "Lyon"}', PROSE], ['{"city": "Lyon"}', ""]),
        (["done", "done"], ["", ""]),
        (["Done.", "It is cancelled"], ["", ""]),
    ],
)
def test_only_a_value_after_the_calls_is_an_answer(closings, answers):
    chats = [[user(f"Q{n}"), calling(CALLS[0]), returned("in Lyon"), said(t)] for n, t in enumerate(closings)]
    examples = load_examples({"messages": chat} for chat in chats)
    assert [(each.answer, each.tool_calls) for each in examples] == [(each, CALLS[:1]) for each in answers]


def test_a_row_calls_none_where_tools_are_offered_or_called():
    greeting, fact = [user("Hi"), said("Hello! How can I help?")], [user("Capital?"), said("Paris")]
    examples = load_examples({"messages": chat} for chat in (greeting, fact, CHATS["openai"]))
    assert [(each.answer, each.tool_calls) for each in examples] == [("", []), ("Paris", []), ("", CALLS)]
    assert one({"messages": greeting, "tools": [{"name": "cancel"}]}).tool_calls == []
    assert one({"messages": greeting, "tools": []}).tool_calls is None


def test_calls_can_be_left_ungraded():
    assert one({"messages": CHATS["openai"]}, tool_calls=[]).answer == PROSE
    example = one({"messages": [user(Q), calling(CALLS[0])]}, tool_calls=[])
    assert example == Example(question=Q, answer={"order": 7})


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHATS["openai"], "ideal": "swapped"},
        {"question": Q, "output": PROSE, "tool_calls": CALLS, "expected": "swapped"},
        {"question": Q, "answer": "swapped", "tool_calls": 2},
    ],
)
def test_the_calls_of_a_log_are_not_wanted(row):
    assert (one(row).answer, one(row).tool_calls) == ("swapped", None)


@pytest.mark.parametrize(
    "row",
    [
        {"question": Q, "tool_calls": CALLS},
        {"question": Q, "Tool calls": calling(*CALLS)["tool_calls"]},
        {"messages": [user(Q)], "tool_calls": CALLS},
        {"question": Q, "tool_calls": CALLS[:1], "expected_tool_calls": CALLS},
        {"inputs": {"ask": Q}, "outputs": {"tool_calls": CALLS}},
    ],
)
def test_a_column_of_calls(row):
    assert (one(row).question, one(row).answer, one(row).tool_calls) == (Q, "", CALLS)


def test_calls_as_json_text_in_a_table(tmp_path):
    def load(*grid, **options):
        with (tmp_path / "a.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows(grid)
        return [(each.answer, each.tool_calls) for each in load_examples(tmp_path / "a.csv", **options)]

    text = json.dumps(CALLS)
    assert load(["question", "tool_calls"], [Q, text], ["Hi", "[]"]) == [("", CALLS), ("", [])]
    assert load(["question", "steps"], [Q, text], tool_calls="steps") == [("", CALLS)]
    assert load(["question", "answer", "tool_calls"], [Q, "", text], ["2+2", "4", ""]) == [
        ("", CALLS),
        ("4", []),
    ]
    with pytest.raises(
        UsageError, match=r"row 3 has no answer in column 'tool_calls'.*\[\] for no tool call"
    ):
        load(["question", "tool_calls"], [Q, text], ["Hi", ""])


@pytest.mark.parametrize("calls", ["cancel(7)", ["cancel"], [{"name": "cancel", "arguments": '{"order": '}]])
def test_a_broken_call_is_named(calls):
    with pytest.raises(UsageError, match="item 1 has a tool call in column 'tool_calls'"):
        one({"question": Q, "tool_calls": calls})


PICTURE = {"type": "image", "base64": "AA==", "mime_type": "image/png"}
LINKED = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (LINKED, LINKED),
        (PICTURE, PICTURE),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}, PICTURE),
        ({"inlineData": {"mimeType": "image/png", "data": "AA=="}}, PICTURE),
        ({"type": "file", "file": {"file_id": "f"}}, {"type": "file", "file_id": "f"}),
    ],
)
def test_a_picture_is_kept(given, kept):
    text = {"type": "text", "text": "What is it?"}
    assert one({"messages": [user([given, text]), said("cat")]}).messages == [HumanMessage([kept, text])]
    assert one({"messages": [user([given]), said("cat")]}).has_media


def test_a_picture_that_is_kept_elsewhere_is_an_error():
    with pytest.raises(UsageError, match="holds no text, picture or file"):
        one({"messages": [user([{"type": "image"}, {"type": "text", "text": Q}]), said("cat")]})


def test_an_unknown_role_is_named():
    with pytest.raises(UsageError, match="item 1 has a message with the role 'agent' in column 'messages'"):
        one({"messages": [user(Q), {"role": "agent", "content": "swap"}]})


def test_the_default_reward_passes_a_right_agent_in_its_own_words():
    examples = load_examples(
        [{"messages": CHATS["openai"]}, {"messages": [user("Hi"), said("Hello there!")]}]
    )
    reward = RuleReward().prepare(examples)
    runs = [[*MESSAGES[:-1], AIMessage("All swapped.")], [HumanMessage("Hi"), AIMessage("Good morning.")]]
    scores = [[reward.grade({"messages": run}, example).score for example in examples] for run in runs]
    assert scores == [[1, 0], [0, 1]]


def test_a_plain_row_is_the_example_that_runs_have_stored():
    example = one({"messages": [{"role": "system", "content": "Be brief."}, user("Capital?"), said("Paris")]})
    assert digest(example) == "d22f3608193007cfb1c4"


def test_rows_conflict_by_the_whole_conversation_and_the_whole_reference():
    def load(*chats):
        return load_examples({"messages": chat} for chat in chats)

    after = [[user(Q), calling(call), returned("ok"), user("Undo it.")] for call in CALLS]
    assert len(load([*after[0], said("buy")], [*after[1], said("cancel")])) == 2
    assert len(load([user([LINKED]), said("cat")], [user([PICTURE]), said("dog")])) == 2
    assert len(load([user(Q), calling(*CALLS)], [user(Q), calling(*CALLS[::-1])])) == 2
    with pytest.raises(UsageError, match=r"item 1 and item 2 .*cancel\(.*buy\("):
        load(*([user(Q), calling(call), returned(result), said("1")] for call, result, _ in PAIRS))
    renamed = [user(Q), calling(CALLS[0], ids=["x"]), returned("ok", "x"), user("Undo it.")]
    with pytest.raises(UsageError, match="'buy' and 'cancel'"):
        load([*after[0], said("buy")], [*renamed, said("cancel")])


@pytest.mark.parametrize("options", [{}, {"exclude_defaults": True}])
def test_dumps_of_whole_examples_pass_through(options):
    examples = load_examples([{"messages": [*CHATS["openai"], user([LINKED]), calling(*CALLS)]}])
    examples += load_examples([{"text": "Hi", "label": "greeting"}])
    again = load_examples(json.loads(each.model_dump_json(**options)) for each in examples)
    assert [(each, each.source) for each in again] == [(each, each.source) for each in examples]


def test_the_datasets_own_keys_are_kept():
    from langsmith.schemas import Example as LangSmithExample

    sides = {"inputs": {"text": Q}, "outputs": {"text": "swap"}, "metadata": {"tier": "gold"}}
    assert one(LangSmithExample(id="0" * 32, **sides)).source == one(sides).source == sides
    flat = one({"Message": Q, "Queue": "swap", "plan": "pro"}, answer="queue")
    assert flat.source == {"inputs": {"Message": Q}, "outputs": {"Queue": "swap"}}
    chat = one({"messages": [user(Q), said("swap")]})
    assert chat.source == {"inputs": {"messages": [user(Q)]}, "outputs": {"messages": [said("swap")]}}
