"""What `tune` finds, what it hands back and what it spends, in worlds where the truth is known."""

import random
import re

import httpx
import openai
import pytest

from langchain_adareason import AdaReasoner, Budget, Example, Grade, Prices, atune, estimate_tuning
from langchain_adareason.errors import UsageError
from tests.support.helpdesk import (
    SYSTEM,
    accuracy,
    desk,
    is_proposer,
    propose,
    question_in,
    router,
    shown_in,
    tickets,
    tuned,
    usual_queue,
)
from tests.support.world import FunctionModel, WordEmbeddings

HOUSE_RULES = {"tandem": "hire", "voucher": "billing", "urgent": "repairs", "abroad": "delivery"}


def served(model, run):
    return router(AdaReasoner(model=model, policy=run.policy))


def sent(model, chain, question):
    chain.invoke({"question": question})
    return [(message.type, message.text) for message in model.calls[-1][0]]


@pytest.fixture(scope="module")
def won():
    model = desk(helped=1)
    run = tuned(model)
    return run, list(model.calls)


@pytest.mark.slow
def test_examples_win_and_the_gain_holds_on_new_questions(won):
    run, calls = won
    assert run.report.verdict == "improved"
    assert run.report.before.examples >= 50
    assert run.report.spend.calls == len(calls) <= 400
    assert accuracy(served(desk(), run), tickets(100, 1000)) > 0.85
    assert accuracy(router(desk()), tickets(100, 1000)) < 0.55
    assert "stores the text of 100 of your examples" in str(run.report)


def test_examples_are_turns_in_the_users_own_template(won):
    model, [new] = desk(), tickets(1, 1000)
    system, *turns, question = sent(model, served(model, won[0]), new.text)
    assert system[1].startswith(SYSTEM)
    hint = "Judging by the examples, the answer is likely repairs. Reply with the answer alone."
    assert question == ("human", f"Message: {new.text}\n\n{hint}")
    references = {f"Message: {each.text}": each.answer for each in tickets(100)}
    assert [kind for kind, _ in turns] == ["human", "ai"] * (len(turns) // 2)
    assert [references[text] for _, text in turns[::2]] == [text for _, text in turns[1::2]]
    assert turns[-1] == ("ai", new.answer)


def test_no_question_is_scored_beside_itself_or_a_near_copy():
    originals = tickets(30)
    copies = [Example(question=f"{each.text} bye", answer=each.answer) for each in originals]
    tuned(model := desk(), [*originals, *copies], budget=Budget(calls=200))
    requests = [messages for messages, _ in model.calls if not is_proposer(messages) and shown_in(messages)]
    assert len(requests) >= 50
    for messages in requests:
        assert question_in(messages).split()[1] not in [text.split()[1] for text in shown_in(messages)]


@pytest.mark.slow
def test_rules_accumulate_and_examples_that_earn_nothing_go():
    model = desk(alone=0.97, helped=0.97)
    run = tuned(model, tickets(100, 0, HOUSE_RULES))
    (_, system), *turns = sent(model, served(model, run), "Ticket 1 chain")
    assert system.startswith(SYSTEM)
    assert all(f"says {word}, reply {queue}" in system for word, queue in HOUSE_RULES.items())
    assert len(turns) == 1
    assert run.report.verdict == "improved"
    assert accuracy(served(model, run), tickets(100, 1000, HOUSE_RULES)) > 0.9


@pytest.mark.slow
def test_a_rule_that_is_too_broad_is_seldom_kept():
    def broadly(messages, _):
        cases = re.findall(r"(Ticket [^\n]*).*?Right answer: (\w+)", messages[-1].text, re.DOTALL)
        found = [(word, queue) for text, queue in cases for word in text.split()[5:7]]
        return "Rule: When a message says {}, reply {}.".format(*max(found, key=found.count))

    options = {"proposer": FunctionModel(reply=broadly), "change": "prompt"}
    planted = dict.fromkeys(HOUSE_RULES, "hire")
    runs = [tuned(desk(alone=1), tickets(100, 1000 * n, planted), **options) for n in range(4)]
    kept = [each.is_kept for run in runs for each in run.report.changes if "says" in each.description]
    assert sum(kept) < len(kept) / 10


def test_a_stronger_proposer_writes_the_rules_and_reads_the_feedback():
    def reward(output, example):
        return Grade(score=float(output == example.answer), feedback="See the handbook, page 9.")

    model, proposer = desk(alone=1, helped=1), FunctionModel(reply=lambda messages, _: propose(messages))
    run = tuned(model, tickets(60, 0, HOUSE_RULES), proposer=proposer, reward=reward, change="prompt")
    assert not any(is_proposer(messages) or shown_in(messages) for messages, _ in model.calls)
    read = proposer.calls[0][0][0].text
    assert SYSTEM in read
    assert "See the handbook, page 9." in read
    assert run.report.spend.calls == len(model.calls) + len(proposer.calls)
    assert run.report.sites[0].rules


def test_only_examples_change_when_the_user_says_so():
    model = desk()
    tuned(model, tickets(40, 0, HOUSE_RULES), change=["examples"])
    assert {messages[0].text for messages, _ in model.calls} == {SYSTEM}


@pytest.mark.slow
@pytest.mark.parametrize(("alone", "helped"), [(0.6, 0.6), (0.9, 0.3), (1, 1)])
def test_with_nothing_to_gain_the_call_is_handed_back_untouched(alone, helped):
    model = desk(alone=alone, helped=helped)
    run = tuned(model)
    assert run.report.verdict not in {"improved", "cheaper"}
    assert sent(model, served(model, run), "Ticket 1 chain") == sent(model, router(model), "Ticket 1 chain")
    assert "untouched" in str(run.report)
    assert run.report.advice


def test_a_gain_that_is_not_worth_its_price_is_withheld():
    model = desk()
    run = tuned(model, tickets(40), cost_weight=1, change="examples")
    assert len(sent(model, served(model, run), "Ticket 1 chain")) == 2
    assert (run.report.gain.low > 0, run.report.verdict) == (True, "no_evidence")


def test_test_examples_judge_and_teach_nothing():
    held_out, model = tickets(30, 500), desk()
    run = tuned(model, tickets(50), test_examples=held_out)
    assert (run.report.method, run.report.verdict) == ("held_out", "improved")
    assert {pair.question for pair in run.report.pairs} == {each.text for each in held_out}
    for messages, _ in model.calls:
        taught = messages[0].text if is_proposer(messages) else " ".join(shown_in(messages))
        assert not any(each.text in taught for each in held_out)


def test_a_wrong_label_is_pointed_out():
    examples = tickets(60)
    examples[7] = examples[7].model_copy(update={"answer": "hire"})
    report = tuned(desk(alone=1, helped=1), examples).report
    assert [(each.question, each.suggested) for each in report.suspects] == [(examples[7].text, "delivery")]
    assert [(each.wanted, each.given) for each in report.confusions] == [("hire", "delivery")]


@pytest.mark.slow
def test_a_change_that_harms_one_kind_of_question_leaves_that_kind_untouched():
    def reply(messages, _):
        queue = usual_queue(question_in(messages))
        is_right = bool(shown_in(messages)) != (queue == "hire")
        return queue if is_right else "unsure"

    model = FunctionModel(reply=reply)
    run = tuned(model, change="examples")
    assert accuracy(served(model, run), tickets(100, 1000)) > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The budget covers")
@pytest.mark.parametrize("calls", [1, 3, 10, 17, 40, 100])
def test_no_budget_is_passed_and_the_estimate_bounds_it(calls):
    model, options = (
        desk(),
        {"program": router, "budget": Budget(calls=calls), "embeddings": WordEmbeddings()},
    )
    estimate = estimate_tuning(model, tickets(100), **options)
    assert not model.calls
    run = tuned(model, **options)
    assert run.report.spend.calls == len(model.calls) <= estimate.calls <= calls
    assert (run.report.verdict == "not_measured") == (calls < 16)


@pytest.mark.slow
@pytest.mark.parametrize("cap", [{"tokens": 10_000}, {"dollars": 0.01}])
def test_a_cap_on_tokens_or_dollars_still_gives_a_verdict(cap):
    run = tuned(desk(), budget=Budget(**cap, prices=Prices(input=1, output=1)), max_concurrency=1)
    assert run.report.verdict == "improved"
    assert 2500 < run.report.spend.tokens < 10_300


def test_the_order_of_calls_changes_nothing():
    one, other = (tuned(desk(), tickets(40), max_concurrency=count) for count in (1, 8))
    assert one.policy.fingerprint == other.policy.fingerprint
    assert one.report.changes == other.report.changes


def test_examples_sorted_by_label_win_too():
    examples = sorted(tickets(60), key=lambda each: (each.answer, random.Random(each.id).random()))
    assert tuned(desk(), examples).report.verdict == "improved"


async def test_the_async_twin_finds_the_same():
    options = {"program": router, "budget": Budget(calls=100), "embeddings": WordEmbeddings()}
    run = await atune(desk(), tickets(40), **options)
    assert run.policy.fingerprint == tuned(desk(), tickets(40), **options).policy.fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change": "weights"}, "`change` takes"),
        ({"change": []}, "`change` takes"),
        ({"proposer": "gpt-5"}, "`proposer` must be a chat model"),
        ({"embeddings": "minilm"}, "`embeddings` must be"),
        ({"cost_weight": -1}, "cost_weight"),
        ({"cost_weight": "0.1"}, "cost_weight"),
        ({"margin": None}, "margin"),
    ],
)
def test_a_mistake_is_named_before_any_call(options, message):
    with pytest.raises(UsageError, match=message):
        tuned(model := desk(), **options)
    assert not model.calls


def test_the_proposer_first_sees_failures_that_want_one_answer():
    """Those that are most alike in their words and in the wrong reply want different ones."""
    model, rows = desk(alone=1, helped=1), enumerate(tickets(10))
    examples = [each.model_copy(update={"answer": "legal" if n < 5 else "press"}) for n, each in rows]
    tuned(model, examples, change="prompt", test_examples=tickets(1, 100), budget=Budget(calls=60))
    read = next(messages[0].text for messages, _ in model.calls if is_proposer(messages))
    wanted = re.findall(r"Right answer: (\w+)", read)
    assert len(wanted) > 1 == len(set(wanted))


def test_a_proposer_whose_calls_are_rejected_is_named_in_the_report():
    def reject(*_):
        response = httpx.Response(400, request=httpx.Request("POST", "http://127.0.0.1/v1"))
        raise openai.BadRequestError("Too long.", response=response, body=None)

    proposer = FunctionModel(reply=reject, model_name="big")
    run = tuned(desk(alone=1), tickets(40, 0, HOUSE_RULES), proposer=proposer, change="prompt")
    assert f"rejected {len(proposer.calls)} of the proposer's calls" in str(run.report)


def test_the_estimate_covers_a_dear_proposer():
    proposer = FunctionModel(reply=lambda messages, _: propose(messages), model_name="big")
    prices = {
        "prices": Prices(input=0.1, output=0.1),
        "prices_by_role": {"proposer": Prices(input=90, output=90)},
    }
    options = {"program": router, "proposer": proposer, "change": "prompt", "embeddings": WordEmbeddings()}
    arguments = (desk(alone=1), tickets(40, 0, HOUSE_RULES))
    budget = Budget(calls=160, **prices)
    estimate = estimate_tuning(*arguments, budget=budget, **options)
    assert estimate.calls == 160
    assert 0 < tuned(*arguments, budget=budget, **options).report.spend.dollars <= estimate.dollars
    assert estimate_tuning(*arguments, budget=Budget(dollars=0.01, **prices), **options).dollars <= 0.01


def test_dropping_examples_that_earned_nothing_gives_up_no_gain():
    def reply(messages, _):
        question = question_in(messages)
        return usual_queue(question) if int(question.split()[1]) % 2 else "hire"

    report = tuned(FunctionModel(reply=reply), change="examples").report
    assert any(each.is_kept and each.added_tokens < 0 for each in report.changes)
    assert "given up" not in str(report)


def test_labels_that_differ_only_in_punctuation_stay_apart_in_the_report():
    labels = {"repairs": "-1", "billing": "1", "delivery": "0", "sizing": "2", "hire": "-2"}
    replies = labels | {"repairs": "1", "hire": "2"}
    examples = [each.model_copy(update={"answer": labels[each.answer]}) for each in tickets(40)]
    model = FunctionModel(reply=lambda messages, _: replies[usual_queue(question_in(messages))])
    report = tuned(model, examples, change="examples").report
    assert {each.name for each in report.confusions} == {"-1 taken for 1", "-2 taken for 2"}


def test_a_label_is_not_suspected_for_neighbours_that_differ_from_the_reply_in_punctuation():
    labels = {"repairs": "C", "billing": "C++", "delivery": "Go", "sizing": "Rust", "hire": "Lua"}
    replies = labels | {"repairs": "C++"}
    examples = [each.model_copy(update={"answer": labels[each.answer]}) for each in tickets(40)]
    model = FunctionModel(reply=lambda messages, _: replies[usual_queue(question_in(messages))])
    report = tuned(
        model, examples, change="examples", reward=lambda output, each: output == each.answer
    ).report
    assert [each.name for each in report.confusions] == ["C taken for C++"]
    assert not report.suspects
