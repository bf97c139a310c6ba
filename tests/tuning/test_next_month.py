"""`start_from` goes on from a policy, keeps its corrections, and is judged against it."""

import pytest

from langchain_adareason import AdaReasoner, Budget, Example, Policy
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.difference import differences
from tests.support.helpdesk import accuracy, desk, router, shown_in, tickets, tuned
from tests.support.world import WordEmbeddings

RULES = {"tandem": "hire"}
CORRECTION = Example(question="Ticket 900 zeppelin mooring mast", answer="hire", id="fix")


@pytest.fixture(scope="module")
def first():
    policy = tuned(desk(helped=1), tickets(40), budget=Budget(calls=100)).policy
    return policy.with_rules(["Greet nobody at all."]).with_examples([CORRECTION])


@pytest.mark.slow
def test_new_examples_teach_a_new_model_and_all_that_was_there_stays(first):
    model = desk(helped=1, seed=1)
    model.model_name = "newer"
    run = tuned(model, tickets(80, 100, RULES), start_from=first, budget=Budget(calls=300))
    assert (run.report.verdict, run.report.started_from) == ("improved", first.fingerprint)
    # The untouched call is right on a third.
    assert run.report.before.accuracy.value > 0.65
    assert all(shown_in(messages) for messages, _ in model.calls[:20])
    policy = Policy.load(run.policy.packed(), embeddings=WordEmbeddings())
    assert all(map(policy.named, ["t3", "t103", "fix"]))
    chain = router(AdaReasoner(model=model, policy=policy))
    assert accuracy(chain, tickets(30, 500, RULES)) == 1
    chain.invoke({"question": "Ticket 901 zeppelin mooring rope"})
    sent = model.calls[-1][0]
    assert (shown_in(sent)[-1], "Greet nobody" in sent[0].text) == (
        CORRECTION.text,
        True,
    )


def test_with_nothing_gained_the_earlier_policy_is_handed_back(first):
    run = tuned(desk(helped=1), tickets(30, 100), start_from=first, budget=Budget(calls=100))
    assert (run.report.verdict, run.policy.fingerprint) == ("no_evidence", first.fingerprint)
    assert "The policy that you started from is handed back." in str(run.report)


def test_a_relabelled_example_takes_the_place_of_the_old_one_but_not_of_a_correction(first):
    again = [
        each.model_copy(update={"answer": "sizing", "id": f"new {each.id}"})
        for each in (*tickets(1), CORRECTION)
    ]
    learned = tuned(desk(), [*again, *tickets(20, 100)], start_from=first, budget=Budget(calls=60)).learned
    assert [bool(learned.named(name)) for name in ("t0", "new t0", "fix", "new fix")] == [
        False,
        True,
        True,
        False,
    ]


def test_a_fixed_instruction_is_kept():
    learned = tuned(desk(), tickets(20), start_from=Policy.fixed("Be kind."), budget=Budget(calls=60)).learned
    assert "Be kind." in learned.choose("Message: Ticket 5 brake").prompt("Ticket 5 brake")


def test_the_difference_shows_new_examples_under_old_ids(first):
    again = [each.model_copy(update={"id": f"t{n}"}) for n, each in enumerate(tickets(20, 100))]
    learned = tuned(desk(), again, start_from=first, budget=Budget(calls=50)).learned
    assert [sign for sign, line in differences(first, learned) if line.startswith("example")] == ["+"] * 20


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"program": lambda llm: router(llm, "Translate it into French.")}, "another prompt"),
        ({"portable": True}, "plain prompt would lose"),
        ({"start_from": "policy"}, "must be a Policy"),
        ({"models": {"mini": desk()}}, "choice among models"),
    ],
)
def test_what_cannot_go_on_is_named_before_any_call(first, options, error):
    with pytest.raises(UsageError, match=error):
        tuned(model := desk(), **{"start_from": first} | options)
    assert not model.calls
