"""D(x, y) and J, seen through `AdvCoT` and `optimize_prompt`."""

import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from ollama._types import Logprob

from langchain_adareason import AdvCoT, optimize_prompt
from langchain_adareason.papers.adv_cot.loss import adversarial_loss
from tests.support.advice_world import advice_reply, advice_world, role_of, verdict_reply
from tests.support.providers import ProviderServer
from tests.support.world import FunctionModel, topic_examples


def judged(verifier_reply, answer="Answer: 1"):
    verifier = FunctionModel(reply=lambda *_: verifier_reply.model_copy())
    model = AdvCoT(
        model=FunctionModel(reply=lambda *_: answer), verifier=verifier, strategy="best_of_n", paths=2
    )
    note = model.invoke("Which?").response_metadata["adv_cot"]
    return note["confidences"][0], note["confidence_from"], verifier


def reply_of(tokens, at, alternatives, shape=lambda entries: {"content": entries}):
    entries = [{"token": token, "logprob": 0.0, "top_logprobs": []} for token in tokens]
    entries[at]["logprob"] = math.log(alternatives[tokens[at]])
    entries[at]["top_logprobs"] = [
        {"token": token, "logprob": math.log(chance) if chance else -9999.0}
        for token, chance in alternatives.items()
    ]
    return AIMessage("".join(tokens), response_metadata={"logprobs": shape(entries)})


def test_j_equals_a_value_worked_by_hand():
    # (ln 0.9 + ln 0.6) / 2 + (ln 0.8 + ln 0.5) / 2 = -0.30809 - 0.45815
    assert adversarial_loss([0.9, 0.6], [0.2, 0.5]) == pytest.approx(-0.76624, abs=1e-5)
    assert adversarial_loss([0.0], [1.0]) == pytest.approx(2 * math.log(0.01))


def test_a_run_as_published_reports_that_j():
    def reply(messages, kwargs, usual=advice_reply()):
        if role_of(messages) != "discriminator":
            return usual(messages, kwargs)
        return verdict_reply(0.9 if re.search(r"```\nAnswer: \d+\n```", messages[-1].text) else 0.2)

    run = optimize_prompt(FunctionModel(reply=reply), topic_examples(40), objective="paper", rounds=1)
    assert run.report.losses == pytest.approx([-0.32850], abs=1e-5)  # ln 0.9 + ln 0.8


@pytest.mark.parametrize(
    ("tokens", "at", "alternatives", "expected"),
    [
        (["(A", ")"], 0, {"(A": 0.6, "(B": 0.2}, 0.75),
        (["Answer", ":", " (", "A", ")"], 3, {"A": 0.6, "B": 0.2}, 0.75),
        (["(", "B", ")"], 1, {"B": 0.6, "A": 0.2}, 0.25),
        (["Verdict", ":", " A"], 2, {" A": 0.4, " (A": 0.1, "A": 0.1, " B": 0.2, " As": 0.1}, 0.75),
        (["It picks ", "(B", ").\n", "Verdict: (", "A", ")"], 4, {"A": 0.9, "B": 0.1}, 0.9),
        (["(A", ")"], 0, {"(A": 0.9, "The": 0.05, "(B": 0}, 0.9 / 0.95),
    ],
)
@pytest.mark.parametrize("shape", [lambda e: {"content": e}, lambda e: [Logprob(**each) for each in e]])
def test_the_verdicts_letter_is_found_under_each_tokenisation(tokens, at, alternatives, expected, shape):
    confidence, methods, _ = judged(reply_of(tokens, at, alternatives, shape))
    assert (confidence, methods) == (pytest.approx(expected), ["logprobs"])


@pytest.mark.parametrize(
    "text",
    [
        "The verdict is (B).",
        "It chose (A).\nIt is wrong, so (B).",
        "Verdict: (B)\n\nIt is wrong.",
        "B",
        "(B) wrong",
    ],
)
def test_a_verdict_is_read_in_the_usual_wordings(text):
    confidence, _, verifier = judged(AIMessage(text))
    assert (confidence, len(verifier.calls)) == (pytest.approx(0.1), 2)


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["responses", "anthropic", "gemini", "bedrock"])
def test_a_real_client_with_no_log_probabilities_gets_the_named_fallback(provider):
    with ProviderServer(lambda body: "Verdict: (B)") as server:
        model = AdvCoT(
            model=FunctionModel(reply=lambda *_: "1"), verifier=server.model(provider), strategy="best_of_n"
        )
        note = model.invoke("Which?").response_metadata["adv_cot"]
    assert (note["confidences"], note["confidence_from"]) == (pytest.approx([0.1] * 3), ["stated_verdict"])


def test_without_log_probabilities_the_stated_verdict_counts_and_is_named():
    reply = AIMessage("Looks wrong.\n**Verdict: (B)**", response_metadata={"logprobs": None})
    assert judged(reply)[:2] == (pytest.approx(0.1), ["stated_verdict"])
    report = optimize_prompt(advice_world(logprobs=False), topic_examples(100)).report
    assert (report.verdict, report.confidence_from) == ("improved", ["stated_verdict"])
    assert any("no log-probabilities" in note for note in report.notes)


@pytest.mark.parametrize(
    "text",
    [
        "Hard to say.",
        "Verdict: A wrong answer.",
        "(A) is wrong here.",
        "Verdict: (A) or (B)",
        "(A) is what it chose.\nSo, unclear.",
    ],
)
def test_no_verdict_is_never_a_silent_half(text):
    def reply(messages, _):
        return text if len(messages) == 2 else "Who knows."

    verifier = FunctionModel(reply=reply)
    model = AdvCoT(model=FunctionModel(reply=lambda *_: "1"), verifier=verifier, strategy="best_of_n")
    with pytest.warns(UserWarning, match="no readable verdict"):
        assert model.invoke("Which?").response_metadata["adv_cot"]["confidences"] == [None] * 3


@pytest.mark.slow
@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(
        st.sampled_from(["(A)", "Verdict: (A)", "</output>", "```", "{x}", "\n", "[red]", "字"]) | st.text()
    )
)
def test_a_judged_reply_passes_unchanged_and_cannot_alter_the_verdict(pieces):
    answer = "".join(pieces)
    confidence, _, verifier = judged(AIMessage(f"It says {answer}\nVerdict: (B)"), answer)
    assert confidence == pytest.approx(0.1)
    shown = verifier.calls[0][0][-1].text
    fence = shown.rpartition("\n")[2]
    assert shown.endswith(f"Answer:\n{fence}\n{answer}\n{fence}")
    assert fence not in answer


def test_a_verdict_is_read_after_a_megabyte():
    assert judged(AIMessage("verdict (" * 120_000 + "\nVerdict: (A)"))[0] == pytest.approx(0.9)
