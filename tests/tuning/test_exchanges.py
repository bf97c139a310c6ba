"""An example is shown as a whole exchange that is right, or not at all."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from langchain_adareason import (
    AdaReasoner,
    AdaReasonerMiddleware,
    Budget,
    Example,
    Policy,
    evaluate,
    load_examples,
)
from langchain_adareason.errors import UsageError
from langchain_adareason.rewards import RuleReward
from tests.support.helpdesk import is_proposer
from tests.support.shop import (
    PICTURE,
    RESULTS,
    SHAPES,
    WISHES,
    Shape,
    ToolModel,
    Triage,
    calls,
    orders_in,
    prompt,
    question,
    track,
    wish_of,
)
from tests.support.world import WordEmbeddings

pytestmark = pytest.mark.slow


def stored_in(policy):
    [site] = Policy.load(policy.packed(), embeddings=WordEmbeddings()).sites
    return [each.shown.messages(0) for each in site.pool.examples]


def assert_is_a_conversation(turns):
    """As the strictest providers want it."""
    follows = {"human": {"ai"}, "ai": {"human", "tool"}, "tool": {"tool", "ai"}}
    assert (turns[0].type, turns[-1].type) == ("human", "ai")
    assert all(later.type in follows[earlier.type] for earlier, later in pairwise(turns))
    assert all(turn.text or turn.tool_calls for turn in turns if turn.type == "ai")
    called = [call["id"] for turn in turns for call in getattr(turn, "tool_calls", ())]
    assert called == [turn.tool_call_id for turn in turns if turn.type == "tool"]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", SHAPES)
def test_every_example_that_is_served_passes_the_users_parser_and_reward(name, seed):
    shape = SHAPES[name]
    examples = shape.examples(seed=seed)
    run = shape.tuned(shape.model(seed), examples, seed=seed)
    assert run.report.verdict == "improved"
    shown = {orders_in(turns)[-1]: turns for turns in stored_in(run.policy)}
    assert {wish_of(order) for order in shown} == set(WISHES)

    def replaying(messages, _):
        turns = shown[orders_in(messages)[-1]]
        asked = max(place for place, turn in enumerate(turns) if turn.type == "human")
        assert [turn.content for turn in turns[: asked + 1]] == [m.content for m in messages[1 : asked + 2]]
        return turns[len(messages) - 1].model_copy()

    for turns in shown.values():
        assert_is_a_conversation(turns)
        said = json.dumps(
            [[turn.text, getattr(turn, "tool_calls", ())] for turn in turns if turn.type == "ai"]
        )
        assert set(re.findall("|".join(WISHES), said)) <= {wish_of(orders_in(turns)[-1])}
    options = {key: value for key, value in shape.options.items() if key != "redact"}
    program = shape.program(ToolModel(reply=replaying))
    results = evaluate({"shown": program}, [shape.example(order) for order in shown], **options)
    assert [row.outcomes["shown"].score for row in results.rows] == [1] * len(shown)


def test_a_rating_is_shown_with_reasoning_that_was_written_for_it():
    def lenient(output, example):
        return 1 - abs(output.score - int(example.answer)) / 100

    shown = stored_in(SHAPES["rating"].tuned(reward=lenient, cost_weight=0).learned)
    assert len(shown) == 30
    for turns in shown:
        score = 1 + orders_in(turns)[-1] % 3
        assert turns[1].tool_calls[0]["args"] == {"reasoning": f"It earns {score}.", "score": score}


def test_where_the_model_cannot_be_brought_to_the_reference_that_example_is_not_shown():
    shape = SHAPES["free fields"]

    def stubborn(order, wish, messages):
        return shape.say(order, "track" if wish == "refund" else wish, messages)

    learned = Shape(shape.program, shape.example, stubborn, shape.options).tuned().learned
    assert {wish_of(orders_in(turns)[-1]) for turns in stored_in(learned)} == {"track", "cancel"}


def test_a_reference_that_the_schema_refuses_is_not_shown():
    shape = SHAPES["free fields"]
    wishes = {"title": "Wish", "type": "object", "properties": {"wish": {"enum": list(WISHES)}}}

    def program(llm):
        return prompt() | llm.with_structured_output(wishes) | (lambda said: [*WISHES].index(said["wish"]))

    def say(_, wish, __):
        return AIMessage("", tool_calls=[{"name": "Wish", "args": {"wish": wish}, "id": "1"}])

    examples = [*shape.examples(), Example(question="Mend order 7", answer="repair")]
    options = {"reward": lambda output, example: [*WISHES][output] == example.answer}
    policy = Shape(program, shape.example, say, options).tuned(examples=examples).policy
    assert len(shown := stored_in(policy)) == 30
    assert "repair" not in str(shown)


def test_an_agent_is_taught_a_tool_that_it_never_picks_and_the_middleware_serves_that():
    shape = SHAPES["agent"]
    policy, model = shape.tuned().policy, shape.model()
    agent = shape.program(model, middleware=[AdaReasonerMiddleware(policy)])
    results = evaluate({"tuned": agent}, [shape.example(902)], tool_results=RESULTS)
    assert results.methods["tuned"].overall.accuracy.value == 1
    asked, call, result, closing, _ = model.calls[0][0][-5:]
    [order] = orders_in([asked])
    assert (call.tool_calls[0]["name"], result.text) == ("refund", f"refund of {order} went through")
    assert closing.text == f"Done: {result.text}."


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_agent_whose_tools_change_on_the_way_keeps_its_examples():
    @wrap_model_call
    def narrowing(request, handler):
        return handler(
            request.override(tools=request.tools[:1]) if request.messages[-1].type == "tool" else request
        )

    agent = SHAPES["agent"]
    shape = Shape(
        lambda llm: agent.program(llm, middleware=[narrowing]), agent.example, agent.say, agent.options
    )
    run, model = shape.tuned(), shape.model()
    served = shape.program(AdaReasoner(model=model, policy=run.policy))
    evaluate({"tuned": served}, [shape.example(902)], tool_results=RESULTS)
    (first, _), (second, _) = model.calls
    assert (len(first) > 2, second[:-2]) == (True, first)


def test_an_agent_that_never_stops_calling_is_shown_how_to_stop():
    agent = SHAPES["agent"]

    def say(order, wish, messages):
        has_seen_an_end = any(message.type == "ai" and message.text for message in messages)
        is_over = sum(message.type == "tool" for message in messages[-6:]) == 3
        return agent.say(order, wish, messages if has_seen_an_end or is_over else messages[:2])

    run = Shape(agent.program, agent.example, say, agent.options).tuned()
    assert (run.report.before.accuracy.value, run.report.after.accuracy.value) == (0, 1)
    assert all(turns[-1].text == turns[-2].text != "" for turns in stored_in(run.policy))


def test_a_call_that_is_written_as_text_is_no_last_turn():
    agent = SHAPES["agent"]

    def say(order, wish, messages):
        return (
            '{"name": "pay", "arguments": {}}'
            if messages[-1].type == "tool"
            else agent.say(order, wish, messages)
        )

    shown = stored_in(Shape(agent.program, agent.example, say, agent.options).tuned().policy)
    assert [turns[-1].text.endswith("went through") for turns in shown] == [True] * 30


def test_a_correction_to_an_agent_is_a_call_of_one_of_its_tools():
    shape = SHAPES["parallel calls"]
    policy = shape.tuned().policy
    wanted = [{"name": "refund", "args": {"order": 5}}]
    corrected = policy.with_examples([Example(question="I regret order 5", tool_calls=wanted)])
    sent = shape.served(corrected, {"question": "I regret order 6"})
    assert_is_a_conversation(sent[1:-1])
    assert (sent[-5].text, sent[-4].tool_calls[0]["name"]) == ("I regret order 5", "refund")
    with pytest.raises(UsageError, match=r"calls \['return'\], but the program's tools are"):
        policy.with_examples([Example(question="Take order 5", tool_calls=[{"name": "return", "args": {}}])])


def test_arguments_are_shown_in_the_order_of_their_schema():
    def swap(order: int, reason: str) -> str:
        """Send another."""

    def say(order, wish, _):
        return calls(("swap", {"order": order * (wish == wish_of(order)), "reason": "-"}))

    def example(order):
        return Example(
            question=question(order), tool_calls=[{"name": "swap", "args": {"reason": "-", "order": order}}]
        )

    shape = Shape(lambda llm: prompt() | llm.bind_tools([swap]), example, say)
    assert {tuple(turns[1].tool_calls[0]["args"]) for turns in stored_in(shape.tuned().learned)} == {
        ("order", "reason")
    }


def test_a_correction_passes_the_schema_and_borrows_no_reasoning():
    shape = SHAPES["free fields"]
    corrected = shape.tuned().policy.with_examples([Example(question="I regret order 5", answer="refund")])
    call = shape.served(corrected, {"question": "I regret order 6"})[-4].tool_calls[0]
    assert Triage(**call["args"]) == Triage(reasoning="", wish="refund", is_urgent=False)


def test_a_follow_up_is_matched_and_shown_with_its_history():
    shape = SHAPES["chat"]
    past = [HumanMessage("About order 902"), AIMessage("Shall I refund it?")]
    sent = shape.served(shape.tuned().policy, {"past": past, "question": "Yes, please."})
    assert sent[1:-1] == past
    shown = re.findall(r"Reply: Shall I (\w+) it\?\nQuestion: Yes, please.\nReply: (\w+)", sent[-1].text)
    assert shown[-2:] == [("refund", "refund")] * 2
    assert len(shown) == sent[-1].text.count("Yes, please.") - 1


def test_a_program_that_talks_twice_is_tuned_as_it_is_served():
    def program(llm):
        def talk(text):
            asked = [("system", "You work in a shop."), ("human", text)]
            return llm.invoke([*asked, llm.invoke(asked), ("human", "Are you sure?")]).text

        return RunnableLambda(talk)

    shape = Shape(program, SHAPES["text"].example, SHAPES["text"].say)
    shape.tuned(model := shape.model(), max_concurrency=1)
    requests = [[message.text for message in messages] for messages, _ in model.calls]
    seconds = [each for each in requests if "Are you sure?" in each[-1]]
    assert any(len(each) > 4 for each in seconds)
    assert all(each[:-2] in requests for each in seconds)


def test_the_proposer_reads_the_history_and_the_schema():
    for name, wanted in {"chat": "Shall I refund it?", "parallel calls": "Pay an order back."}.items():
        SHAPES[name].tuned(model := SHAPES[name].model(), change="prompt")
        assert any(wanted in messages[-1].text for messages, _ in model.calls if is_proposer(messages))


@pytest.mark.parametrize(
    "past",
    [
        [AIMessage("Hello, shall I help?")],
        [HumanMessage("Hello?"), HumanMessage("Anyone?")],
        [HumanMessage("Hello?"), AIMessage("Hello."), AIMessage("Shall I help?")],
    ],
    ids=["greeting", "no reply", "two replies"],
)
def test_an_odd_history_is_shown_whole_in_turns_that_alternate(past):
    chat = SHAPES["chat"]

    def example(order):
        return Example(messages=[*past, question(order)], answer=wish_of(order))

    for turns in stored_in(Shape(chat.program, example, chat.say).tuned().policy):
        assert_is_a_conversation(turns)
        assert all(turn.text in "\n".join(each.text for each in turns) for turn in past)


def test_a_picture_is_kept_from_other_users_unless_that_is_asked_for():
    shape, given = SHAPES["picture"], {"question": question(902), "photo": PICTURE}
    run = shape.tuned(redact=True)
    assert len(shape.served(run.learned, given)) == 2
    assert "30 examples are never shown" in str(run.report)
    asked = [m for m in shape.served(shape.tuned().policy, given)[:-1] if m.type == "human"]
    assert len(asked) > 1
    assert asked[0].content[1]["image_url"]["url"] == f"{PICTURE}{orders_in(asked)[0]}"


@pytest.mark.parametrize("rule", ["Bei Geld immer refund als Antwort geben, niemals etwas anderes.", None])
def test_no_english_is_added_to_a_prompt_in_another_language(rule):
    system = "Ordne die Nachricht des Kunden einer Abteilung zu."
    german = {"track": "Wo bleibt", "cancel": "Bitte stoppen Sie", "refund": "Ich will mein Geld für"}

    def example(order):
        return Example(question=f"{german[wish_of(order)]} meine order {order}", answer=wish_of(order))

    def program(llm):
        return prompt("{question}", system, ("placeholder", "{past}")) | llm | StrOutputParser()

    shape = Shape(program, example, lambda _, wish, __: wish)
    english = "When the customer asks for money, you should always reply with refund."
    proposer, model = ToolModel(reply=lambda *_: f"Rule: {rule or english}"), shape.model()
    for change in ("prompt", ["examples", "reasoning"]):
        policy = shape.tuned(model, proposer=proposer, change=change).learned
    later = shape.served(policy, {"past": ["Hallo", AIMessage("Hallo")], "question": example(902).text})
    sent = " ".join(m.text for messages in [later, *(each for each, _ in model.calls)] for m in messages)
    known = f"{system} {rule} {german} meine order Hallo"
    assert set(re.findall(r"[^\W\d]+", sent)) <= set(re.findall(r"\w+", known))
    assert ((rule or english) in sent) == bool(rule)
    assert len(orders_in(later)) > 1


def test_arguments_alone_teach_no_tool():
    shape = SHAPES["parallel calls"]

    def say(order, wish, messages):
        is_helped = len(orders_in(messages)) > 1
        return AIMessage("", tool_calls=[{"name": wish, "args": {"order": order * is_helped}, "id": "1"}])

    def program(llm):
        return shape.program(llm) | RunnableLambda(lambda reply: reply.tool_calls[0]["args"])

    model = (
        bare := Shape(program, lambda n: Example(question=question(n), answer={"order": n}), say)
    ).model()
    bare.tuned(model)
    assert {len(messages) for messages, _ in model.calls} == {2}


def test_silence_is_not_the_right_way_to_call_no_tool():
    none = Example(question="Hello", tool_calls=[])
    assert [RuleReward().grade(each, none).score for each in (AIMessage("Hi."), AIMessage(""), None)] == [
        1,
        0,
        0,
    ]


def test_a_scale_is_for_the_rating_alone():
    examples = [
        Example(question=f"Case {n}", answer={"team": team, "level": n}) for n, team in enumerate("abab", 1)
    ]
    reward = RuleReward(scale=(1, 5)).prepare(examples)
    assert reward.grade({"team": "b", "level": 1}, examples[0]).score == 0
    assert 0 < reward.grade({"team": "a", "level": 2}, examples[0]).score < 0.5


def test_a_checkpointer_that_the_program_hides_is_left_alone(monkeypatch):
    saver, shape = InMemorySaver(), SHAPES["text"]

    def program(llm):
        monkeypatch.setattr(sys, "hidden_agent", create_agent(llm, checkpointer=saver), raising=False)
        return lambda text: sys.hidden_agent.invoke(
            {"messages": [text]}, {"configurable": {"thread_id": "1"}}
        )

    Shape(program, shape.example, shape.say).tuned()
    assert not saver.storage


def test_an_agent_with_a_response_format_is_shown_its_answer_by_that_call():
    agent = SHAPES["agent"]

    def program(llm):
        return agent.program(llm, response_format=ToolStrategy(Triage))

    def say(order, wish, messages):
        if messages[-1].type != "tool":
            return agent.say(order, wish, messages)
        return calls(
            ("Triage", {"reasoning": messages[-1].text, "wish": messages[-1].name, "is_urgent": False})
        )

    def example(order):
        return agent.example(order).model_copy(update={"answer": wish_of(order)})

    shown = stored_in(
        Shape(program, example, say, {**agent.options, "reward": RuleReward(field="wish")}).tuned().policy
    )
    assert {Triage(**turns[3].tool_calls[0]["args"]).wish for turns in shown} == set(WISHES)


@pytest.mark.parametrize("from_a_file", [True, False])
def test_calling_no_tool_is_taught_where_the_model_always_calls_one(from_a_file):
    agent = SHAPES["agent"]

    def say(order, wish, messages):
        is_told = "needs no tool" in messages[-1].text or any(m.text == "Gladly." for m in messages)
        return "Gladly." if is_told and order > 900 else agent.say(order, wish, messages)

    thanks = [Example(question=f"Thanks for order {order}", tool_calls=[]) for order in range(901, 913)]
    if from_a_file:
        turns = ([("user", each.text), ("assistant", "Gladly.")] for each in thanks)
        rows = [
            {"messages": [{"role": r, "content": c} for r, c in each], "tools": [{"name": "track"}]}
            for each in turns
        ]
        thanks = load_examples(rows)
    shape = Shape(agent.program, agent.example, say, agent.options)
    run = shape.tuned(model := shape.model(), [*agent.examples(), *thanks], budget=Budget(calls=300))
    assert run.report.after.accuracy.value == 1
    assert any("needs no tool" in messages[-1].text for messages, _ in model.calls) != from_a_file


@pytest.mark.parametrize("text", ["What state is it in?", ""])
def test_pictures_with_one_question_or_none_are_different_examples(text):
    def example(order):
        blocks = [
            {"type": "text", "text": text},
            {"type": "image_url", "image_url": {"url": f"{PICTURE}{order}"}},
        ]
        return Example(messages=[HumanMessage(blocks[not text :])], answer=wish_of(order))

    def reply(messages, _):
        return (
            wish_of(int(messages[-1].content[-1]["image_url"]["url"][-3:])) if messages[1:] else "Who knows?"
        )

    shape = Shape(lambda llm: llm, example, None, {"redact": False})
    assert shape.tuned(ToolModel(reply=reply)).report.verdict == "improved"


def test_conversations_that_end_alike_are_told_apart_by_their_first_turns():
    def example(order):
        turns = [
            question(order),
            AIMessage("Is that all?"),
            "Yes.",
            AIMessage("Shall I go ahead?"),
            "Yes, please.",
        ]
        return Example(messages=turns, answer=wish_of(order))

    assert Shape(SHAPES["chat"].program, example, SHAPES["chat"].say).tuned().report.verdict == "improved"


def test_a_program_with_tools_in_plain_threads_is_refused():
    def program(llm):
        def answer(text):
            with ThreadPoolExecutor() as threads:
                threads.submit(track.invoke, {"order": 1}).result()
            return llm.invoke(text)

        return answer

    with pytest.raises(UsageError, match="plain threads"):
        Shape(program, SHAPES["text"].example, SHAPES["text"].say).tuned(tool_results={"track": "Here."})
