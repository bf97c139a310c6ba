"""A tuned policy in use: stored, corrected, resumed, and under a prompt that has since changed."""

import json

import httpx
import openai
import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason import AdaReasoner, Budget, Example, Policy
from langchain_adareason.errors import RunStoppedError, UsageError
from tests.support.helpdesk import SYSTEM, desk, question_in, router, tickets, tuned
from tests.support.world import FunctionModel, WordEmbeddings

HOUSE_RULES = {"tandem": "hire", "voucher": "billing"}
NEW = [{"question": each.text} for each in tickets(6, 1000)]


@pytest.fixture(scope="module")
def policy():
    run = tuned(desk(alone=0.3, helped=1), tickets(60, 0, HOUSE_RULES))
    assert run.report.sites[0].rules
    return run.policy


def requests(policy, questions=NEW, system=SYSTEM):
    model = desk()
    chain = router(AdaReasoner(model=model, policy=policy), system)
    for each in questions:
        chain.invoke(each)
    return [[message.text for message in messages] for messages, _ in model.calls]


def test_a_saved_policy_sends_the_same(policy, tmp_path):
    policy.save(tmp_path)
    assert requests(Policy.load(tmp_path, embeddings=WordEmbeddings())) == requests(policy)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda saved: saved["sites"][0]["pool"][0].update(message="Another question"),
            "does not hold its question",
        ),
        (lambda saved: saved.update(weights=f"../{saved['weights']}"), "should match pattern"),
        (lambda saved: saved["sites"][0].update(recipes=[]), "Extra inputs"),
    ],
)
def test_a_file_edited_by_hand_is_refused_where_it_no_longer_holds(policy, edit, message, tmp_path):
    policy.save(tmp_path)
    manifest = json.loads((tmp_path / "policy.json").read_text())
    edit(manifest)
    (tmp_path / "policy.json").write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match=message):
        Policy.load(tmp_path, embeddings=WordEmbeddings())


def test_another_embedder_is_refused(policy, tmp_path):
    policy.save(tmp_path)
    with pytest.raises(UsageError, match="embedder"):
        requests(Policy.load(tmp_path, embeddings=WordEmbeddings(size=64)))


async def test_a_batch_and_a_stream_send_what_one_call_sends(policy):
    model = desk()
    chain = router(AdaReasoner(model=model, policy=policy))
    await chain.abatch(NEW)
    list(chain.stream(NEW[0]))
    seen = [[message.text for message in messages] for messages, _ in model.calls]
    assert sorted(seen) == sorted(requests(policy, [*NEW, NEW[0]]))


def test_a_correction_is_shown_last_and_replaces_a_stored_label(policy, tmp_path):
    stored = tickets(2)[1]
    corrections = [
        Example(question=text, answer="sizing") for text in (stored.text, "Ticket 7777 chain unicycle")
    ]
    before = requests(policy)
    policy.with_examples(corrections).save(tmp_path)
    corrected = Policy.load(tmp_path, embeddings=WordEmbeddings())
    for each in corrections:
        [request] = requests(corrected, [{"question": each.text}])
        assert request[-3:] == [f"Message: {each.text}", "sizing", f"Message: {each.text}"]
        assert request.count(f"Message: {each.text}") == 2
    assert requests(policy) == before


@pytest.mark.slow
def test_saving_into_a_runs_folder_warns_that_it_hides_the_runs_policy(tmp_path):
    run = tuned(desk(), tickets(20), run_dir=tmp_path)
    with pytest.warns(UserWarning, match="is a run's folder"):
        run.policy.save(tmp_path)


def test_an_untouched_policy_takes_corrections():
    run = tuned(desk(alone=1, helped=1), tickets(20))
    corrected = run.policy.with_examples([Example(question="Ticket 7777 chain unicycle", answer="sizing")])
    questions = ["Ticket 1 chain unicycle", "Ticket 2 invoice refund receipt payment charge today again"]
    near, far = requests(corrected, [{"question": each} for each in questions])
    assert (near[1:3], len(far)) == (["Message: Ticket 7777 chain unicycle", "sizing"], 2)


def test_a_slip_in_a_correction_or_in_serving_is_named(policy):
    slip = Example(question="Ticket 1 gear", answer="repiars")
    with pytest.warns(UserWarning, match="the label 'repiars'. Did you mean 'repairs'?") as caught:
        policy.with_examples([slip, slip.model_copy(update={"question": "Ticket 2 spoke"})])
    assert [each.filename for each in caught] == [__file__]
    with pytest.raises(UsageError, match="Put it in a list"):
        policy.with_examples(slip)
    with pytest.raises(ValueError, match=r"Policy\.load"):
        AdaReasoner(model=desk(), policy="policy")
    with pytest.raises(UsageError, match="braces that are text"):
        tuned(desk(), program=lambda llm: router(llm, 'Reply as {"queue": "hire"}.'))


def test_a_correction_needs_the_variables_of_the_prompt():
    def program(llm):
        return ChatPromptTemplate([("human", "{body}\nSent by {sender}")]) | llm | StrOutputParser()

    examples = [
        each.model_copy(update={"variables": {"body": each.text, "sender": each.id}}) for each in tickets(20)
    ]
    policy = tuned(desk(), examples, program=program, change="examples").learned
    with pytest.raises(UsageError, match=r"lacks \['sender'\].*variables="):
        policy.with_examples([Example(question="Ticket 1 gear", answer="hire")])


def test_a_slip_in_a_corrected_object_is_named():
    examples = [each.model_copy(update={"answer": {"queue": each.answer}}) for each in tickets(20)]
    policy = tuned(desk(say=lambda queue: json.dumps({"queue": queue})), examples, change="examples").learned
    with pytest.warns(UserWarning, match=r"has none of the fields \['queue'\]"):
        policy.with_examples([Example(question="Ticket 1 gear", answer={"team": "hire"})])
    with pytest.warns(UserWarning, match="the label 'theft'. If it is new, your prompt and any schema"):
        policy.with_examples([Example(question="Ticket 1 gear", answer={"queue": "theft"})])


def test_corrections_with_the_same_words_are_both_kept(policy):
    texts = {"Ticket 1 from hire to repairs": "repairs", "Ticket 1 from repairs to hire": "hire"}
    corrected = policy.with_examples([Example(question=text, answer=queue) for text, queue in texts.items()])
    [request] = requests(corrected, [{"question": "Ticket 1 from hire to repairs"}])
    assert all(f"Message: {text}" in request[:-1] for text in texts)


def test_a_correction_borrows_no_field_of_another_example():
    def reply(messages, kwargs):
        return json.dumps({"queue": usual(messages, kwargs), "ticket": int(question_in(messages).split()[1])})

    usual, program = desk().reply, lambda llm: router(llm) | (lambda text: json.loads(text)["queue"])
    run = tuned(FunctionModel(reply=reply), tickets(20), program=program, change="examples")
    corrected = run.learned.with_examples([Example(question="Ticket 777 stolen bike", answer="hire")])
    [request] = requests(corrected, [{"question": "Ticket 777 stolen bike"}])
    assert json.loads(request[-2]) == {"queue": "hire", "ticket": None}


@pytest.mark.slow
@pytest.mark.parametrize("credit", [1, 25, 50, 75])
def test_a_stopped_run_goes_on_without_paying_twice(tmp_path, credit):
    def paying(limit):
        def reply(messages, kwargs):
            if len(paid) >= limit:
                response = httpx.Response(401, request=httpx.Request("POST", "http://127.0.0.1/v1"))
                raise openai.AuthenticationError("Incorrect API key.", response=response, body=None)
            paid.append(json.dumps([message.text for message in messages]))
            return desk().reply(messages, kwargs)

        return FunctionModel(reply=reply)

    paid, examples, options = (
        [],
        tickets(30, 0, HOUSE_RULES),
        {"budget": Budget(calls=140), "max_concurrency": 1},
    )
    whole = tuned(paying(1000), examples, **options)
    expected, paid = paid, []
    with pytest.raises(RunStoppedError):
        tuned(paying(credit), examples, run_dir=tmp_path, **options)
    resumed = tuned(paying(1000), examples[::-1], run_dir=tmp_path, **options)
    again = tuned(paying(0), examples, run_dir=tmp_path, **options)
    assert sorted(paid) == sorted(expected)
    assert whole.policy.fingerprint == resumed.policy.fingerprint == again.policy.fingerprint
    assert (
        Policy.load(tmp_path / "policy", embeddings=WordEmbeddings()).fingerprint == whole.policy.fingerprint
    )


@pytest.mark.slow
@pytest.mark.parametrize("changed", ["parser", "reward"])
def test_a_change_that_only_tuned_replies_would_show_leaves_no_old_verdict(changed, tmp_path):
    def verdict(parser=str.strip, reward=str.strip):
        return tuned(
            desk(alone=0, helped=1),
            tickets(20),
            program=lambda llm: router(llm) | (lambda text: parser(text)),  # noqa: PLW0108
            reward=lambda output, example: reward(output) == example.answer,
            budget=Budget(calls=48),
            run_dir=tmp_path,
        ).report.verdict

    def strict(text):
        """The untouched model says only these two, and wrongly."""
        return text if text in {"repairs", "billing"} else "unknown"

    assert verdict() == "improved"
    with pytest.warns(UserWarning, match="have changed since the earlier run"):
        verdict(**{changed: strict})


def test_a_stopped_run_leaves_an_earlier_policy_beside_its_report(tmp_path):
    def expiring(messages, kwargs):
        if len(model.calls) > 60:
            response = httpx.Response(401, request=httpx.Request("POST", "http://127.0.0.1/v1"))
            raise openai.AuthenticationError("Incorrect API key.", response=response, body=None)
        return desk().reply(messages, kwargs)

    judged = tuned(desk(helped=1), tickets(40), run_dir=tmp_path).policy
    with pytest.raises(RunStoppedError) as stop:
        tuned(model := FunctionModel(reply=expiring), tickets(40, 200), run_dir=tmp_path)
    assert Policy.load(tmp_path).fingerprint == judged.fingerprint != stop.value.best.fingerprint


def test_a_run_that_scored_nothing_still_takes_corrections():
    with pytest.warns(UserWarning, match="too few"):
        policy = tuned(desk(), tickets(30), budget=Budget(calls=1)).policy
    [correction] = tickets(1, 500)
    assert policy.with_examples([correction]).choose(correction.text).shown
