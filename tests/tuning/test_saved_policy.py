"""Nothing that is stored of a tuned policy is lost or stale, and an embedder's trouble stops no question."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.output_parsers import StrOutputParser

from langchain_adareason import AdaReasoner, Example, Policy
from tests.support.shop import SHAPES, Shape, prompt, question
from tests.support.world import WordEmbeddings

TEXT = SHAPES["text"]
CORRECTION = Example(question="I regret order 5", answer="refund")


@pytest.fixture(scope="module")
def policy():
    return TEXT.tuned().policy


def load(folder):
    return Policy.load(folder, embeddings=WordEmbeddings())


def sent(policy, asked=question(902), shape=TEXT, **variables):
    return [message.text for message in shape.served(policy, {"question": asked, **variables})]


def test_saves_and_loads_at_once_always_give_a_whole_policy(policy, tmp_path):
    versions = [policy.with_examples([Example(question=f"Gift {word}", answer="track")]) for word in "ab"]
    versions[0].save(tmp_path)

    def save_or_load(turn):
        versions[turn % 2].save(tmp_path) if turn % 3 else None
        return load(tmp_path).fingerprint

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(save_or_load, range(120))) <= {each.fingerprint for each in versions}
    assert len(list(tmp_path.glob("weights-*"))) == 1


def test_examples_may_be_reordered_or_deleted_by_hand(policy, tmp_path):
    policy.save(tmp_path)
    manifest = json.loads((tmp_path / "policy.json").read_text())
    pool = manifest["sites"][0]["pool"]
    pool[:] = [each for each in pool[::-1] if "cancel" not in each["reply"]]
    (tmp_path / "policy.json").write_text(json.dumps(manifest))
    assert sent(load(tmp_path))[2:-1:2][-2:] == ["refund", "refund"]
    assert "cancel" not in sent(load(tmp_path), question(901))


def test_a_run_never_overwrites_corrections(tmp_path):
    corrected = TEXT.tuned(run_dir=tmp_path).policy.with_examples([CORRECTION])
    corrected.save(tmp_path / "policy")
    TEXT.tuned(run_dir=tmp_path)
    assert load(tmp_path).fingerprint == corrected.fingerprint
    with pytest.warns(UserWarning, match="held corrections"):
        newer = TEXT.tuned(examples=TEXT.examples(seed=1), run_dir=tmp_path).policy
    [aside] = tmp_path.glob("corrected-policy-*")
    assert (load(tmp_path).fingerprint, load(aside).fingerprint) == (newer.fingerprint, corrected.fingerprint)


def test_a_correction_leaves_one_with_other_variables_and_yields_to_it():
    def on(plan, example):
        return example.model_copy(update={"variables": {"plan": plan}})

    shape = Shape(
        lambda llm: prompt("Plan: {plan}\nTicket: {question}") | llm | StrOutputParser(),
        lambda order: on("basic", TEXT.example(order)),
        TEXT.say,
    )
    answers = {"basic": "cancel", "gold": "refund"}
    policy = shape.tuned().policy
    for plan, answer in [("basic", "track"), *answers.items()]:
        policy = policy.with_examples([on(plan, Example(question=CORRECTION.text, answer=answer))])
    for plan, answer in answers.items():
        texts = sent(policy, CORRECTION.text, shape, plan=plan)
        assert sum(CORRECTION.text in each for each in texts[:-1]) == 2
        assert (texts[-2], f"likely {answer}" in texts[-1]) == (answer, True)
    assert "likely" not in sent(policy, CORRECTION.text, shape, plan="silver")[-1]


async def test_while_the_embedder_fails_questions_go_out_untouched(policy, caplog):
    class Down(WordEmbeddings):
        def embed_documents(self, texts):
            raise ConnectionError

    Down.__name__, model = WordEmbeddings.__name__, TEXT.model()
    chain = TEXT.program(AdaReasoner(model=model, policy=Policy.load(policy.packed(), embeddings=Down())))
    given = {"question": question(902)}
    chain.invoke(given), chain.batch([given]), await chain.ainvoke(given)
    assert [len(messages) for messages, _ in model.calls] == [2, 2, 2]
    assert caplog.text.count("The embedder failed") == 3
