import json
import warnings

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_adareason import ActionSpace, AdaReasoner, Budget, Policy, train_policy
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.actions.space import space_of
from tests.support.world import WordEmbeddings, opposite_needs, strategy_space, topic_examples, world

QUESTIONS = [example.text for example in topic_examples(20, start=100)]


def trained(**options):
    options = {
        "space": strategy_space(4),
        "embeddings": WordEmbeddings(),
        "budget": Budget(calls=160),
        **options,
    }
    return train_policy(world(opposite_needs), topic_examples(40), **options).learned


def prompts(policy):
    return [policy.choose(question).prompt(question) for question in QUESTIONS]


@pytest.fixture(scope="module")
def policy():
    return trained()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"learner": "reinforce"}, {"space": "extended"}])
def test_a_loaded_policy_sends_what_the_saved_one_did(tmp_path, options):
    saved = trained(**options)
    saved.save(tmp_path)
    assert prompts(Policy.load(tmp_path, embeddings=WordEmbeddings())) == prompts(saved)
    assert sorted(path.suffix for path in tmp_path.glob("[!.]*")) == [".json", ".safetensors"]


def test_the_default_embedder_is_real_and_loads_by_its_name(tmp_path):
    trained(embeddings=None).save(tmp_path)
    assert json.loads((tmp_path / "policy.json").read_text())["about"]["embedder"].endswith(
        "all-MiniLM-L6-v2"
    )
    assert [opposite_needs(prompt) for prompt in prompts(Policy.load(tmp_path))].count(0.9) >= 18


def test_a_fixed_policy_keeps_braces_and_needs_no_embedder(tmp_path):
    Policy.fixed(instruction='Reply as {"a": {question}}', temperature=0.0).save(tmp_path)
    decision = Policy.load(tmp_path).choose("Is {x} set?")
    assert decision.prompt("Is {x} set?") == 'Is {x} set?\n\nReply as {"a": {question}}'
    assert decision.action.settings == {"temperature": 0.0}


def test_another_embedder_is_an_error_and_another_model_a_warning(tmp_path, policy):
    policy.save(tmp_path)
    with pytest.raises(UsageError, match="trained with the embedder WordEmbeddings"):
        Policy.load(tmp_path, embeddings=DeterministicFakeEmbedding(size=128))
    with pytest.raises(ValueError, match="needs its embedder"):
        AdaReasoner(model=world(opposite_needs), policy=Policy.load(tmp_path))
    other = world(opposite_needs)
    with warnings.catch_warnings(action="error"):
        AdaReasoner(model=other.bind(stop=["x"]), policy=policy)
    other.model_name = "other"
    with pytest.warns(UserWarning, match="trained with FunctionModel:simulated"):
        AdaReasoner(model=other, policy=policy)


def test_saving_again_replaces_the_old_weights(tmp_path, policy):
    trained(seed=1).save(tmp_path)
    policy.save(tmp_path)
    assert len(list(tmp_path.glob("[!.]*"))) == 2
    assert Policy.load(tmp_path).fingerprint == policy.fingerprint


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: next(folder.glob("*.safetensors")).write_bytes(b"junk"), "damaged"),
        (lambda folder: (folder / "policy.json").write_text('{"format": 99}'), "version 99; upgrade"),
        (lambda folder: (folder / "policy.json").write_text("{"), "Cannot open the policy"),
        (lambda folder: (folder / "policy.json").unlink(), "No such file"),
    ],
)
def test_a_spoiled_save_is_named(tmp_path, policy, spoil, message):
    policy.save(tmp_path)
    spoil(tmp_path)
    with pytest.raises(UsageError, match=message):
        Policy.load(tmp_path)


async def test_a_batch_is_embedded_once(policy):
    smart, batches = AdaReasoner(model=world(opposite_needs), policy=policy), policy.embeddings.batches
    batches.clear()
    questions = [example.text for example in topic_examples(600, start=1000)]
    replies = smart.batch(questions) + await smart.abatch(QUESTIONS)
    assert batches == [questions, QUESTIONS]
    assert {reply.response_metadata["adareason"]["action"] for reply in replies} >= {
        "strategy=s1",
        "strategy=s2",
    }


def test_the_papers_space_has_its_8800_cells():
    space = ActionSpace.paper()
    assert [len(values) for values in space.axes.values()] == [10, 10, 8, 11]
    action = space.action({"strategy": "recap", "emphasis": "plain", "steps": "10", "temperature": "0.3"})
    assert "at most 10 reasoning steps" in action.template
    assert action.settings == {"temperature": 0.3}


def test_a_space_file_keeps_text_as_text_and_sends_other_axes_as_arguments(tmp_path):
    fields = {
        "template": "{{json}} {style}: {question}",
        "axes": {"style": ["use {x}"], "max_tokens": [8, 64]},
    }
    (tmp_path / "space.json").write_text(json.dumps(fields), encoding="utf-8-sig")
    space = ActionSpace.load(tmp_path / "space.json")
    action = space.action({"style": "use {x}", "max_tokens": "64"})
    assert (Policy.always(space_of(action)).choose("Q").prompt("Q"), action.settings) == (
        "{json} use {x}: Q",
        {"max_tokens": 64},
    )
    space.save(tmp_path / "copy.json")
    assert ActionSpace.load(tmp_path / "copy.json") == space


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"template": "Think."}, "must contain {question}"),
        ({"template": "{question} {styel}", "axes": {"style": ["a"]}}, "{styel}, which is no axis"),
        ({"template": "{question.__class__}"}, "plain names"),
        ({"axes": {"style": ["Be very brief."]}}, "not in the template"),
        ({"axes": {"temperature": []}}, "at least one value"),
        ({"axes": {"attempts": [0]}}, "whole numbers from 1"),
        ({"baseline": "cot"}, "none of the presets"),
        ({"axis": {}}, "axis: Extra inputs"),
    ],
)
def test_a_mistake_in_a_space_file_is_named(tmp_path, fields, message):
    (tmp_path / "space.json").write_text(json.dumps(fields))
    with pytest.raises(UsageError, match=message):
        ActionSpace.load(tmp_path / "space.json")


def test_a_preset_may_be_called_template():
    space = ActionSpace(presets={"template": {"template": "{question}\n\nUse method-1."}})
    model = world(lambda prompt: float("method-1" in prompt))
    run = train_policy(model, topic_examples(40), space=space, embeddings=WordEmbeddings())
    assert prompts(run.policy) == [f"{question}\n\nUse method-1." for question in QUESTIONS]
