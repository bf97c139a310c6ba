import json
from functools import partial

import pytest
from langsmith.evaluation import EvaluationResult, RunEvaluator, run_evaluator
from openevals.exact import exact_match, exact_match_async
from openevals.json import create_json_match_evaluator
from openevals.llm import create_llm_as_judge
from openevals.string.levenshtein import levenshtein_distance

from langchain_adareason import Example, evaluate, load_examples
from langchain_adareason.errors import RewardError, UsageError
from langchain_adareason.tasks.rewards.prepare import prepare_reward
from tests.support.world import FunctionModel

[TICKET] = load_examples([{"inputs": {"ticket": "Paid twice"}, "outputs": {"team": "billing"}}])
BOOKING = Example(question="Porto, three nights", answer={"city": "Porto", "nights": 3})


def grade(evaluator, output, example=TICKET):
    return prepare_reward(evaluator, [example]).grade(output, example)


def by_keys(inputs, outputs, reference_outputs):
    return inputs["ticket"] == "Paid twice" and outputs["team"] == reference_outputs["team"]


def whole(outputs: dict, reference_outputs: dict):
    return {"key": "same", "score": outputs == reference_outputs}


async def later(reference_outputs, outputs, attachments):
    return {"results": [{"key": "same", "value": outputs.get("answer") == reference_outputs.get("answer")}]}


def of_runs(run, example):
    return EvaluationResult(key="same", score=run.outputs["output"] == example.outputs["team"])


def of_root_runs(root_run, example):
    return of_runs(root_run, example)


def of_texts(outputs: str, reference_outputs: str, *, suffix):
    return outputs + suffix == f"{reference_outputs}!"


@pytest.mark.parametrize(
    "evaluator",
    [
        by_keys,
        whole,
        later,
        of_runs,
        of_root_runs,
        run_evaluator(of_runs),
        partial(of_texts, suffix="!"),
        lambda outputs: "bill" in outputs["output"],
        exact_match,
        exact_match_async,
        lambda outputs, example: outputs == example.answer,
        lambda outputs, row: outputs == row.answer,
    ],
)
def test_an_evaluator_tells_right_from_wrong(evaluator):
    assert [grade(evaluator, output).score for output in ("billing", "returns")] == [1, 0]


def test_several_results_are_averaged_and_their_comments_kept():
    results = [{"score": 1, "comment": "Polite."}, {"score": 0, "comment": "Wrong team."}]
    result = grade(lambda outputs: results, "returns")
    assert (result.score, result.feedback) == (0.5, "Polite.\nWrong team.")


def test_openevals_compare_the_texts_alone():
    assert grade(levenshtein_distance, "xxxxxxx").score == 0


def test_objects_reach_an_evaluator_as_dicts():
    evaluator = create_json_match_evaluator(aggregator="average")
    assert grade(evaluator, '```json\n{"city": "Porto", "nights": 4}\n```', BOOKING).score == 0.5
    assert not grade(evaluator, "No idea.", BOOKING).readable


def test_a_judge_of_openevals_is_counted_and_its_comment_is_feedback(server):
    server.respond = lambda body: json.dumps({"reasoning": "Not in the policy.", "score": False})
    judge = create_llm_as_judge(prompt="{context}|{outputs}|{reference_outputs}", judge=server.openai())
    example = Example(question="Who?", answer="billing", variables={"context": "The policy"})
    results = evaluate({"m": FunctionModel(reply=lambda *_: "returns")}, [example], reward=judge)
    outcome = results.rows[0].outcomes["m"]
    assert (outcome.score, outcome.feedback, outcome.grading.calls) == (0, "Not in the policy.", 1)
    assert "The policy|returns|billing" in str(server.requests)


def test_mistakes_are_named():
    with pytest.raises(UsageError, match="'rubric'"):
        grade(lambda outputs, reference_outputs, rubric: 1, "billing")
    with pytest.raises(RewardError, match="no number or boolean"):
        grade(lambda outputs: {"key": "tone", "value": "polite"}, "billing")


[GOLD] = load_examples(
    [{"inputs": {"text": "Paid twice"}, "outputs": {"label": "billing"}, "metadata": {"tier": "gold"}}]
)
BY_HAND = Example(question="Paid twice", answer="billing")


def test_an_evaluator_gets_plain_dicts_with_the_datasets_own_keys():
    seen = []

    def evaluator(inputs, outputs, reference_outputs, example):
        seen.extend([inputs, outputs, reference_outputs, example.metadata])
        return outputs["label"] == reference_outputs["label"]

    assert grade(evaluator, "returns", GOLD).score == 0
    assert seen == [{"text": "Paid twice"}, {"label": "returns"}, {"label": "billing"}, {"tier": "gold"}]
    assert set(map(type, seen)) == {dict}


class AsAClass(RunEvaluator):
    def evaluate_run(self, run, example=None, evaluator_run_id=None):
        return EvaluationResult(key="same", score=run.outputs["label"] == example.outputs["label"])


def careful(outputs, reference_outputs):
    is_complete = (
        "label" in reference_outputs and not outputs.get("error") and not reference_outputs.get("skip")
    )
    return is_complete and outputs["label"] == reference_outputs["label"]


def through_a_helper(outputs, reference_outputs):
    return len({side["label"] for side in (outputs, reference_outputs)}) == 1


def with_get(outputs, reference_outputs):
    return outputs.get("team") == reference_outputs.get("team")


@pytest.mark.parametrize("example", [GOLD, BY_HAND])
@pytest.mark.parametrize("evaluator", [AsAClass(), careful, through_a_helper, with_get, whole])
def test_a_missing_key_is_missing_and_the_answer_is_found(evaluator, example):
    assert [grade(evaluator, output, example).score for output in ("billing", "returns")] == [1, 0]
