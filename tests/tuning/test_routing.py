"""Choosing the model and the thinking with `tune`, in worlds where the truth is known."""

import math
import random
import re

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason import AdaReasoner, Budget, Policy, Prices, estimate_tuning, load_examples, tune
from langchain_adareason.errors import RunStoppedError, UsageError
from tests.support.helpdesk import accuracy, desk, router, tickets
from tests.support.providers import add
from tests.support.world import FunctionModel, WordEmbeddings, topic_examples

pytestmark = pytest.mark.slow

PRICES = {"mini": Prices(input=1, output=1), "nano": Prices(input=0.5, output=0.5)}
EXAMPLES, NEW = topic_examples(60), topic_examples(100, start=1000)


def budget(calls=300):
    return Budget(calls=calls, prices=Prices(input=20, output=20), prices_by_model=PRICES)


def model(name, chance=1.0, *, knows_itself=False):
    """Right with `chance`, which may depend on the question. Each model is wrong in its own way."""

    def reply(messages, kwargs):
        question = messages[-1].text
        number, draw = int(re.findall(r"Case (\d+)", question)[-1]), random.Random(f"{name}/{question}")
        is_right = draw.random() < (chance(question) if callable(chance) else chance)
        answer = str(number if is_right else number + draw.randrange(1, 1000))
        token = {
            "token": answer,
            "logprob": math.log(draw.uniform(0.8, 1) if is_right else draw.uniform(0.2, 0.8)),
        }
        metadata = {"logprobs": {"content": [token]}} if knows_itself and kwargs.get("logprobs") else {}
        return AIMessage(answer, response_metadata=metadata)

    return FunctionModel(reply=reply, model_name=name)


def thinker(*, thinks):
    """It needs to think for the railway, and not for the orchard."""

    def reply(messages, kwargs):
        question, on = messages[-1].text, kwargs.get("thinking", thinks)
        number = int(re.findall(r"Case (\d+)", question)[-1])
        return (
            f"<think>{'hmm ' * 100}</think>" * on + f"Answer: {number + (not on and 'railway' in question)}"
        )

    return FunctionModel(reply=reply)


def routed(big, models=None, examples=EXAMPLES, **options):
    defaults = {"change": "model", "budget": budget(), "embeddings": WordEmbeddings()}
    return tune(big, examples, models=models, **defaults | options)


def serve(run, big, models=None):
    """The accuracy on new questions, and the share of them that the user's model was asked."""
    big.calls.clear()
    replies = AdaReasoner(model=big, models=models, policy=run.policy).batch([each.text for each in NEW])
    right = sum(reply.text.split()[-1] == each.answer for reply, each in zip(replies, NEW, strict=True))
    return right / len(NEW), len(big.calls) / len(NEW)


@pytest.fixture(scope="module")
def cascade():
    big, models = model("big"), {"mini": model("mini", 0.85), "nano": model("nano", 0.8)}
    run = routed(big, models, max_loss=0.02)
    return run, big, models, sum(len(each.calls) for each in (big, *models.values()))


def test_two_cheap_models_that_agree_spare_the_dear_one(cascade, tmp_path):
    run, big, models, calls = cascade
    right, asked = serve(run, big, models)
    assert right == 1
    assert 0.2 < asked < 0.45
    assert run.report.spend.calls == calls == 3 * len(EXAMPLES)
    run.policy.save(tmp_path)
    assert Policy.load(tmp_path).models == {"mini", "nano"}


def test_the_report_gives_the_bill_the_frontier_and_what_is_not_certain(cascade):
    report = cascade[0].report
    routing, text = report.routing, str(report)
    assert (report.verdict, report.method, report.is_withheld) == ("cheaper", "cross_validated", False)
    assert routing.bill_before == pytest.approx(1000 * 10 * 20 / 1e6)
    asked_twice = sum(pair.after.spend.calls == 3 for pair in report.pairs) / len(report.pairs)
    assert routing.bill_after / routing.bill_before == pytest.approx(1.5 / 20 + asked_twice)
    assert routing.route in [point.route for point in report.frontier]
    assert report.frontier[-1].dollars < report.after.dollars
    assert report.frontier[-1].accuracy < 0.95
    for words in (
        "$0.2000 before",
        "cannot certify 2",
        "Prices of your model, mini, nano are from your Budget",
    ):
        assert words in text
        assert words in report.to_html()


def test_a_model_that_knows_when_it_is_wrong_is_kept_when_it_is_sure():
    big, models = model("big"), {"mini": model("mini", 0.7, knows_itself=True)}
    run = routed(big, models, max_loss=0.02)
    right, asked = serve(run, big, models)
    assert "probability" in run.report.routing.route
    assert right >= 0.97
    assert asked < 0.55


def test_the_model_is_chosen_by_kind_of_question():
    big, models = model("big"), {"mini": model("mini", lambda question: float("orchard" in question))}
    assert serve(routed(big, models, max_loss=0.03), big, models) == (1, 0.5)


@pytest.mark.parametrize(
    ("options", "asked"), [({}, 1), ({"max_loss": 0.02}, 1), ({"max_loss": 0.3}, 0), ({"cost_weight": 1}, 0)]
)
def test_accuracy_is_traded_only_as_far_as_the_user_says(options, asked):
    big, models = model("big"), {"mini": model("mini", 0.85)}
    run = routed(big, models, **options)
    assert serve(run, big, models)[1] == asked
    assert run.report.is_withheld == bool(asked) == ("frontier shows" in str(run.report))


@pytest.mark.parametrize(("own", "price"), [(1.0, 1), (0.5, 40)])
def test_without_a_trade_a_model_is_taken_that_is_as_good_or_worth_its_price(own, price):
    big, models = model("big", own), {"other": model("other")}
    prices = budget().model_copy(update={"prices_by_model": {"other": Prices(input=price, output=price)}})
    assert serve(routed(big, models, topic_examples(100), budget=prices), big, models) == (1, 0)


@pytest.mark.parametrize(("thinks", "options"), [(True, {"max_loss": 0.03}), (False, {"cost_weight": 0.01})])
def test_thinking_is_switched_for_each_question(thinks, options):
    big = thinker(thinks=thinks)
    run = routed(big, change="reasoning", budget=Budget(calls=200), **options)
    assert serve(run, big)[0] == 1
    assert all(
        kwargs.get("thinking", thinks) == ("railway" in messages[-1].text) for messages, kwargs in big.calls
    )
    assert run.report.routing.unit == "tokens"


def test_a_switch_that_does_nothing_costs_a_few_calls_and_leaves_the_rest_to_the_search():
    big = desk()
    run = routed(big, examples=tickets(60), program=router, change=None, max_loss=0.02, budget=budget(200))
    assert sum("thinking" in kwargs for _, kwargs in big.calls) == 3
    assert (run.report.verdict, run.report.method) == ("improved", "prequential")
    assert "No route could be measured" in str(run.report)


def test_a_small_model_with_examples_replaces_a_large_one_without():
    big, models = desk(alone=1, helped=1), {"mini": desk(alone=0.4, helped=1)}
    run = routed(big, models, tickets(60), program=router, change=None, max_loss=0.02)
    big.calls.clear()
    assert accuracy(router(AdaReasoner(model=big, models=models, policy=run.policy)), tickets(50, 500)) == 1
    assert not big.calls
    assert run.report.routing.route == "mini with the tuned prompt"


def test_without_labels_the_score_is_agreement_and_the_report_says_so(tmp_path):
    (file := tmp_path / "log.csv").write_text("\n".join(["Question", *(each.text for each in EXAMPLES)]))
    big, models = model("big", 0.0), {"mini": model("big", 0.0), "nano": model("nano")}
    run = routed(big, models, [], unlabelled=load_examples(file, answer=[]), change=None, max_loss=0.03)
    assert run.policy.models == {"mini"}
    assert (run.report.routing.scored_by, run.report.after.accuracy.value) == ("agreement", 1)
    assert "There were no labels" in str(run.report)


def test_unlabelled_questions_show_departures_that_the_examples_lack():
    big, models = model("big"), {"mini": model("mini", lambda question: float("orchard" in question))}
    easy, logs = EXAMPLES[::2], [each.text for each in topic_examples(60, start=200)]
    assert serve(routed(big, models, easy, max_loss=0.03), big, models) == (0.5, 0)
    run = routed(big, models, easy, max_loss=0.03, unlabelled=logs)
    assert serve(run, big, models)[0] >= 0.95
    assert (run.report.routing.questions, run.report.routing.labelled, len(run.report.pairs)) == (90, 30, 30)


def test_the_verdict_does_not_report_the_luck_of_the_best_of_many():
    models = {f"m{number}": model(f"m{number}", 0.5) for number in range(8)}
    prices = Budget(
        calls=600, prices=Prices(input=2, output=2), prices_by_model=dict.fromkeys(models, PRICES["mini"])
    )
    report = routed(model("big", 0.5), models, topic_examples(40), max_loss=0.2, budget=prices).report
    assert report.after.accuracy.value < max(arm.accuracy for arm in report.routing.arms)


def test_a_short_budget_drops_candidates_on_rows_that_the_verdict_leaves_out():
    big, models = model("big"), {"mini": model("mini"), "nano": model("nano", 0.3)}
    run = routed(big, models, max_loss=0.03, budget=budget(130))
    assert run.policy.models == {"mini"}
    assert run.report.spend.calls <= 130
    assert len(run.report.pairs) == run.report.routing.questions - len(models["nano"].calls)
    assert "to fit the budget: nano" in str(run.report)


def test_test_examples_are_really_sent_down_the_route():
    big, models = (
        model("big"),
        {"mini": model("mini", lambda question: float(not re.search(r"Case \d{4}", question)))},
    )
    report = routed(big, models, max_loss=0.03, test_examples=NEW[:20]).report
    assert (report.method, report.verdict, report.is_withheld) == ("held_out", "worse", True)


def test_each_prompt_of_a_graph_may_have_its_own_model():
    def program(llm):
        restate = (
            ChatPromptTemplate([("system", "Restate it."), ("human", "{question}")]) | llm | StrOutputParser()
        )
        return (
            {"question": restate}
            | ChatPromptTemplate([("system", "Solve it."), ("human", "{question}")])
            | llm
        )

    def stepping(solver):
        return FunctionModel(reply=lambda m, k: m[-1].text if "Restate" in m[0].text else solver.reply(m, k))

    big, models = stepping(model("big")), {"mini": stepping(model("mini", 0.3))}
    run = routed(
        big,
        models,
        EXAMPLES[:40],
        program=program,
        inputs=lambda e: e.text,
        max_loss=0.03,
        budget=budget(400),
    )
    big.calls.clear()
    assert (
        program(AdaReasoner(model=big, models=models, policy=run.policy)).invoke(NEW[0].text).text
        == NEW[0].answer
    )
    assert [messages[0].text for messages, _ in big.calls] == ["Solve it."]


def test_an_agent_gets_a_model_and_no_cascade():
    class Tooled(FunctionModel):
        def bind_tools(self, tools, **_):
            return self.bind(tools=["add"])

    big, mini, nano = (
        Tooled(reply=model(name, chance).reply) for name, chance in [("big", 1), ("mini", 1), ("nano", 0.8)]
    )
    run = routed(
        big,
        {"mini": mini, "nano": nano},
        EXAMPLES[:30],
        program=lambda llm: create_agent(llm, [add]),
        allow_tools=True,
        max_loss=0.05,
    )
    assert run.report.routing.route == "mini"
    assert not any(" if " in point.route for point in run.report.frontier)


def test_a_stopped_run_resumes_and_another_loss_costs_no_call(tmp_path):
    big, mini = model("big"), model("mini", 0.85)

    def failing(messages, kwargs):
        if len(flaky.calls) > 30:
            raise RuntimeError("The key was revoked.")
        return mini.reply(messages, kwargs)

    flaky = FunctionModel(reply=failing, model_name="mini")
    with pytest.raises(RunStoppedError):
        routed(big, {"mini": flaky}, max_loss=0.02, run_dir=tmp_path)
    assert routed(big, {"mini": mini}, max_loss=0.02, run_dir=tmp_path).report.is_withheld
    assert (len(big.calls), len(mini.calls)) == (60, 2 * 60 - 30)
    assert routed(big, {"mini": mini}, max_loss=0.3, run_dir=tmp_path).policy.models == {"mini"}
    assert (len(big.calls), len(mini.calls)) == (60, 2 * 60 - 30)


def test_a_model_of_unknown_price_does_not_pass_for_free():
    big, models = model("big"), {"mystery": model("mystery")}
    with pytest.warns(UserWarning, match="No price is known for mystery"):
        run = routed(
            big, models, max_loss=0.05, budget=Budget(calls=200, prices_by_model={"big": PRICES["mini"]})
        )
    assert not run.policy.models


def test_the_estimate_counts_each_model_at_its_price():
    big, models = model("big"), {"mini": model("mini"), "nano": model("nano")}
    estimate = estimate_tuning(big, EXAMPLES, models=models, change="model", budget=budget())
    assert (estimate.calls, estimate.verdict_examples) == (240, 60)
    tokens = (estimate.input_tokens + estimate.output_tokens) / 4
    assert estimate.dollars == pytest.approx(tokens * (20 + 1 + 2 * 0.5) / 1e6)
    assert not big.calls


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"max_loss": 2}, "0.02 for 2 points"),
        ({"max_loss": math.nan}, "0.02 for 2 points"),
        ({"models": None}, "needs other models"),
        ({"models": {"mini": "gpt-4o-mini"}}, "must be a chat model"),
        ({"change": "examples"}, "would go unused"),
        ({"unlabelled": "log.csv"}, "list of questions"),
        ({"unlabelled": ["Why?", {"question": " ", "time": "noon"}]}, "item 2"),
        ({"examples": []}, "is empty"),
    ],
)
def test_a_mistake_is_named_before_any_call(options, problem):
    big = model("big")
    with pytest.raises(UsageError, match=problem):
        routed(big, **{"models": {"mini": big}} | options)
    assert not big.calls


class Caching(FunctionModel):
    """A prompt of 10,000 tokens, which the first `cold` calls write to the cache and the others read."""

    cold: int

    def _generate(self, *args, **kwargs):
        kind = "cache_creation" if len(self.calls) < self.cold else "cache_read"
        result = super()._generate(*args, **kwargs)
        usage = {"input_tokens": 10_000, "output_tokens": 0, "total_tokens": 10_000}
        result.generations[0].message.usage_metadata = usage | {"input_token_details": {kind: 10_000}}
        return result


@pytest.mark.parametrize(("cold", "route", "bill"), [(3, "mini", 1.0), (10**6, "", 3.0)])
def test_the_bill_is_that_of_a_warm_cache_and_a_model_that_misses_it_is_no_saving(cold, route, bill):
    big, mini = (
        Caching(reply=model(name).reply, model_name=name, cold=count)
        for name, count in [("claude-sonnet-4-6", 1), ("claude-haiku-4-5", cold)]
    )
    prices = {"prices": Prices(input=3, output=15), "prices_by_model": {"mini": Prices(input=1, output=5)}}
    found = routed(big, {"mini": mini}, budget=Budget(calls=300, **prices), max_concurrency=3).report.routing
    assert (found.route, found.bill_before, found.bill_after) == (
        route,
        pytest.approx(3),
        pytest.approx(bill),
    )
