import json
import re
from collections import Counter

import pytest
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason import (
    AdaReasoner,
    AdvCoT,
    Budget,
    Prompts,
    aoptimize_prompt,
    estimate_optimization,
    evaluate,
    optimize_prompt,
    train_policy,
)
from langchain_adareason.errors import UsageError
from langchain_adareason.runs.statistics import paired_gain
from tests.support.advice_world import advice_reply, advice_world, role_of
from tests.support.world import FunctionModel, WordEmbeddings, topic_examples

pytestmark = pytest.mark.slow

EXAMPLES = topic_examples(100)
ADVICE = "Watch the units."


def roles(model):
    return Counter(role_of(messages) for messages, _ in model.calls)


def proposals(run, part="instruction"):
    return [p for p in run.learned.history if (p.side, p.part) == ("generator", part)]


def with_modifier(*replies, **options):
    """A run whose modifier gives these replies in turn."""
    script = iter(replies)

    def reply(messages, _):
        return next(script, "") if "a model that follows it" in messages[-1].text else ""

    model, modifier = advice_world(), FunctionModel(reply=reply)
    options = {"parts": "instruction", "rounds": 1, "candidates": len(replies), **options}
    run = optimize_prompt(model, options.pop("examples", EXAMPLES), modifier=modifier, **options)
    assert run.report.spend.calls == len(model.calls) + len(modifier.calls)
    return run, model


def test_advice_is_derived_from_the_hard_cases_and_wins_its_race():
    model = advice_world()
    run = optimize_prompt(model, EXAMPLES)
    kept = next(p for p in proposals(run) if p.status == "kept")
    assert (run.report.verdict, run.report.method) == ("improved", "held_out")
    assert ADVICE in kept.feedback
    assert ADVICE in run.prompts.instruction
    assert re.fullmatch(r"won \d+ and lost \d+ of \d+ fresh examples", kept.reason)
    assert run.report.spend.calls == len(model.calls) <= 400


def test_the_verdicts_examples_have_no_part_in_learning():
    model = advice_world()
    report = optimize_prompt(model, EXAMPLES, max_concurrency=1).report
    is_tested = [
        any(p.question in m.text for p in report.pairs for m in messages) for messages, _ in model.calls
    ]
    assert is_tested == sorted(is_tested)
    assert sum(is_tested) == 2 * len(report.pairs) == 70


@pytest.mark.parametrize(
    ("options", "is_dropped"),
    [({}, True), ({"instruction": "Go step by step."}, False), ({"objective": "paper"}, False)],
)
def test_our_first_instruction_is_dropped_where_it_does_harm_and_the_users_never(options, is_dropped):
    hurt, free = (advice_reply(with_advice=chance, without=chance) for chance in (0.2, 0.9))
    model = FunctionModel(reply=lambda m, k: (free if m[-1].text.endswith("?") else hurt)(m, k))
    run = optimize_prompt(model, EXAMPLES, rounds=1, parts="instruction", **options)
    assert (run.learned.instruction == "") == is_dropped
    assert run.report.verdict == "improved" or not is_dropped


def test_a_model_that_ignores_its_prompt_is_seldom_said_to_improve():
    runs = [optimize_prompt(advice_world(seed, with_advice=0.35), EXAMPLES, seed=seed) for seed in range(6)]
    assert sum(run.report.verdict == "improved" for run in runs) <= 1


def test_as_published_the_turns_follow_algorithm_1():
    model = advice_world()
    run = optimize_prompt(model, EXAMPLES, objective="paper", budget=Budget(calls=900))
    turns = list(dict.fromkeys((p.round, p.side, p.part) for p in run.learned.history))
    order = [
        (side, part) for side in ("discriminator", "generator") for part in ("instruction", "demonstrations")
    ]
    assert turns == [(number, *turn) for number in (1, 2, 3) for turn in order]
    for turn in turns:
        *earlier, _ = (p for p in run.learned.history if (p.round, p.side, p.part) == turn)
        assert all(p.status != "kept" for p in earlier)
    for p in run.learned.history:
        if p.loss is not None:
            improves = p.loss > p.incumbent_loss if p.side == "discriminator" else p.loss < p.incumbent_loss
            assert (p.status == "kept") == improves
    temperatures = {(role_of(messages), kwargs["temperature"]) for messages, kwargs in model.calls}
    assert temperatures == {("generator", 0.6), ("proposer", 0.6), ("modifier", 0.6), ("discriminator", 0.0)}
    assert (run.learned.strategy, len(run.learned.generator.demonstrations)) == ("best_of_n", 5)
    assert run.learned.discriminator.demonstrations[0].decision.startswith("Checked.")


def test_each_ablation_switches_its_part_off():
    def ablated(**options):
        model = advice_world()
        run = optimize_prompt(model, EXAMPLES, **{"objective": "paper", "rounds": 1, **options})
        return run, model, {proposal.part for proposal in run.learned.history}

    assert roles(ablated(feedback=False)[1])["proposer"] == 0
    report = ablated(verifier=False)[0].report
    assert (report.verifier, report.strategy, report.after.calls) == (None, "single", 1)
    assert ablated(parts="instruction")[2] == {"instruction"}
    assert ablated(parts="demonstrations")[2] == {"demonstrations"}
    run, model, _ = ablated(objective="adv-icl")
    assert (roles(model)["proposer"], run.report.verifier) == (0, None)
    assert not any("Give your reasons" in messages[0].text for messages, _ in model.calls)


def test_each_role_can_have_its_own_model():
    models = {role: advice_world() for role in ("discriminator", "proposer", "modifier")}
    generator = advice_world()
    optimize_prompt(generator, EXAMPLES, **models)
    assert {role: set(roles(model)) for role, model in models.items()} == {role: {role} for role in models}
    assert set(roles(generator)) == {"generator"}


def test_malformed_proposals_are_skipped_counted_and_paid_for():
    cut_off = AIMessage("<think>First I should", response_metadata={"finish_reason": "length"})
    quoting = "Do as in these: " + " ".join(example.question for example in EXAMPLES)
    replies = [
        cut_off,
        "",
        "Okay, so I need to write one.",
        "Mind the {context} well.",
        "Go on. " * 2000,
        quoting,
    ]
    run, _ = with_modifier(*replies, f'New instruction: "Be careful. {ADVICE}"', max_length=9000)
    reasons = [
        "cut off",
        "empty",
        "talk about the task",
        "invented the placeholder {context}",
        "longer than",
        "quotes",
    ]
    bare, *written = proposals(run)
    assert (bare.text, bare.status) == ("(no instruction)", "dropped")
    for proposal, reason in zip(written, reasons, strict=False):
        assert (proposal.status, reason in proposal.reason) == ("malformed", True), proposal
    assert (run.report.valid_proposals, run.report.kept_proposals) == (2, 1)
    assert run.prompts.instruction.startswith(f"Be careful. {ADVICE} End your reply")


def test_a_proposers_cut_off_or_empty_reply_is_no_feedback_and_is_paid_for():
    script = iter([AIMessage("<think>First I should", response_metadata={"finish_reason": "length"}), ""])
    model, proposer = advice_world(), FunctionModel(reply=lambda *_: next(script, ""))
    run = optimize_prompt(model, EXAMPLES, proposer=proposer, modifier=model)
    assert len(proposer.calls) >= 2
    assert {proposal.feedback for proposal in run.learned.history} == {None}
    assert run.report.spend.calls == len(model.calls) + len(proposer.calls)


@pytest.mark.parametrize(
    "wrapping",
    [
        "Sure! Here is the improved instruction:\n\n@\n\nLet me know if you need more!",
        "**Improved instruction:** @",
        '"@"',
        'Instruction: "@',
        "### Revised Instruction\n@",
        "Here’s the revised instruction:\n<instruction>@</instruction>",
        "Sure! Here it is:\n```text\n@\n```",
    ],
)
def test_the_modifiers_chatter_is_not_part_of_the_instruction(wrapping):
    instruction = rf"{ADVICE} End with \boxed{{answer}}."
    run, _ = with_modifier(wrapping.replace("@", instruction), instruction="Count with care.")
    assert run.prompts.instruction == f"Count with care.\n{instruction}"


def test_the_report_says_whose_answers_were_cut_off():
    reply = advice_reply()

    def cutting(messages, kwargs):
        answer = reply(messages, kwargs)
        is_long = role_of(messages) == "generator" and ADVICE in messages[-1].text
        return AIMessage(answer, response_metadata={"finish_reason": "length"}) if is_long else answer

    report = optimize_prompt(FunctionModel(reply=cutting), EXAMPLES).report
    count = len(report.pairs)
    assert f"cut a reply off on {count} of {count} examples for what was learned. A higher" in str(report)


def test_a_mistyped_placeholder_is_pointed_out_before_any_call():
    [warning] = estimate_optimization(advice_world(), EXAMPLES, instruction="Mind {Question}").warnings
    assert "{Question} is no variable" in warning


def test_the_users_variables_and_frozen_parts_are_kept():
    examples = [example.model_copy(update={"variables": {"shop": "Ida's {1}"}}) for example in EXAMPLES]
    start = 'You work for {shop}. {question} Never say {"no": 1}.'
    replies = [f"You work for {{shop}}. {ADVICE}", f"At {{shop}}: {{question}} {ADVICE}"]
    run, model = with_modifier(
        *replies, examples=examples, instruction=start, frozen=['Never say {"no": 1}.']
    )
    assert proposals(run)[0].reason == "it lost the placeholder {question}"
    evaluated = [messages for messages, _ in model.calls]
    question = run.report.pairs[0].question
    sent = run.prompts.to_chat_prompt().invoke({"question": question, "shop": "Ida's {1}"}).to_messages()
    assert sent[-1].text == f'At Ida\'s {{1}}: {question} {ADVICE} Never say {{"no": 1}}.'
    assert sent in evaluated
    with pytest.raises(UsageError, match=r"needs \['shop'\]"):
        AdvCoT(model=model, prompts=run.prompts).invoke(question)
    assert evaluate({"in a run": AdvCoT(model=model, prompts=run.prompts)}, examples[:9]).spend.calls == 9


def helped_by_demonstrations(rework):
    plain, helped = advice_reply(), advice_reply(without=0.8)

    def reply(messages, kwargs):
        if "Rewrite the answer" in messages[-1].text:
            return rework
        return (helped if len(messages) > 2 else plain)(messages, kwargs)

    return FunctionModel(reply=reply)


def test_first_demonstrations_are_the_models_own_right_reasoning_and_a_wrong_rewrite_is_refused(tmp_path):
    model = helped_by_demonstrations("Plainly put.\nAnswer: -5")
    run = optimize_prompt(model, EXAMPLES, parts="demonstrations", run_dir=tmp_path)
    for shown in run.prompts.generator.demonstrations:
        assert shown.output == f"I counted them.\nAnswer: {shown.input.split()[1].strip(':')}"
    first, rewrite, *_ = proposals(run, "demonstrations")
    assert (first.status, rewrite.status, rewrite.reason) == ("kept", "malformed", "its answer is wrong")

    loaded, question = Prompts.load(tmp_path), run.report.pairs[0].question
    assert loaded == run.prompts
    evaluated = [messages for messages, _ in model.calls]
    assert loaded.to_chat_prompt().invoke({"question": question}).to_messages() in evaluated


async def test_inside_the_users_program_with_their_reward_what_was_evaluated_is_served():
    prompt = ChatPromptTemplate([("system", "House rules."), ("human", "Ticket: {ticket}")])

    def program(llm):
        return prompt | llm | StrOutputParser() | (lambda text: int(text.rpartition(" ")[2]))

    model = advice_world()
    run = await aoptimize_prompt(model, EXAMPLES, program=program, reward=lambda n, e: n == int(e.answer))
    assert (run.report.verdict, run.report.instruction_before) == ("improved", "")
    evaluated = [messages for messages, _ in model.calls]
    program(AdvCoT(model=model, prompts=run.prompts)).invoke({"ticket": run.report.pairs[0].question})
    assert model.calls[-1][0] in evaluated
    assert model.calls[-1][0][0].text == "House rules."


@pytest.mark.parametrize(("skill", "strategies"), [(0.45, {"best_of_n", "weighted_vote"}), (0.0, {"single"})])
def test_the_verifier_is_used_only_where_it_beats_the_vote(skill, strategies):
    model = advice_world(with_advice=0.35, judge_skill=skill, sampled=True)
    run = optimize_prompt(model, topic_examples(200), budget=Budget(calls=1200), rounds=1, max_concurrency=1)
    assert run.prompts.strategy in strategies
    assert run.report.verifier.auc == pytest.approx(1.0 if skill else 0.5, abs=0.15)


def test_j_screens_only_while_the_discriminator_beats_chance():
    def screened(skill):
        run = optimize_prompt(
            advice_world(with_advice=0.5, without=0.5, judge_skill=skill), EXAMPLES, rounds=1
        )
        return proposals(run)[0].loss is not None

    assert (screened(0.4), screened(-0.4)) == (True, False)


def test_a_prompt_that_is_worse_on_the_test_examples_gives_way_to_the_first():
    helped, hurt = advice_reply(), advice_reply(with_advice=0.05, without=0.9)
    model = FunctionModel(
        reply=lambda m, k: (hurt if re.search(r"Case 1\d\d:", m[-1].text) else helped)(m, k)
    )
    run = optimize_prompt(model, EXAMPLES, test_examples=topic_examples(20, start=100))
    assert (run.report.verdict, ADVICE in run.prompts.instruction, ADVICE in run.learned.instruction) == (
        "worse",
        False,
        True,
    )


@pytest.mark.parametrize(("wins", "is_withheld"), [(0, True), (1, False)])
def test_a_dearer_prompt_that_is_not_ahead_on_the_test_examples_gives_way_too(tmp_path, wins, is_withheld):
    learning = advice_reply()

    def reply(messages, kwargs):
        if not (tested := re.search(r"Case (1\d\d):", messages[-1].text)):
            return learning(messages, kwargs)
        is_new, number = ADVICE in messages[-1].text, int(tested[1])
        is_right = number >= 110 or (is_new and number < 100 + wins)
        return f"{'I count again. ' * 20 * is_new}\nAnswer: {number if is_right else 0}"

    tests = topic_examples(20, start=100)
    run = optimize_prompt(FunctionModel(reply=reply), EXAMPLES, test_examples=tests, run_dir=tmp_path)
    assert (run.report.verdict, run.report.is_withheld) == ("no_evidence", is_withheld)
    assert (ADVICE in run.learned.instruction, ADVICE in run.prompts.instruction) == (True, not is_withheld)
    assert Prompts.load(tmp_path) == run.prompts
    assert ("the prompt that you started with" in str(run.report)) == is_withheld
    assert ("The run returned the baseline" in run.report.to_html()) == is_withheld
    assert json.loads((tmp_path / "report.json").read_bytes())["is_withheld"] == is_withheld


def test_only_a_shorter_instruction_races_on_after_a_tie():
    def reply(messages, _):
        number = re.findall(r"Case (\d+):", messages[-1].text)[-1]
        return f"Answer: {number if int(number) % 2 else 0}"

    script = iter(["Count every one of them with the greatest care.", "Count them all."])
    run = optimize_prompt(
        FunctionModel(reply=reply),
        EXAMPLES,
        discriminator=FunctionModel(reply=lambda *_: "Who knows?"),
        modifier=FunctionModel(reply=lambda *_: next(script, "")),
        instruction="Count them all with care.",
        frozen=["Count"],
        parts="instruction",
        feedback=False,
        rounds=1,
        candidates=2,
    )
    assert [p.reason for p in proposals(run)] == [f"won 0 and lost 0 of {n} fresh examples" for n in (8, 24)]


def test_a_candidate_that_j_could_not_screen_must_win_more_clearly_and_may_race_longer():
    def races(skill):
        """The length, the doubt and the outcome of each race."""
        for seed in range(8):
            model = advice_world(seed, with_advice=0.5, judge_skill=skill)
            for each in proposals(optimize_prompt(model, EXAMPLES, parts="instruction", rounds=1, seed=seed)):
                if tally := re.match(r"won (\d+) and lost (\d+) of (\d+)", each.reason):
                    wins, losses, count = map(int, tally.groups())
                    doubt = paired_gain([1] * wins + [-1] * losses + [0] * (count - wins - losses)).p_value
                    yield count, doubt, each.status == "kept"

    screened, unscreened = list(races(0.45)), list(races(-0.45))
    assert 0.1 < max(doubt for _, doubt, is_kept in screened if is_kept) < 0.2
    assert max(doubt for _, doubt, is_kept in unscreened if is_kept) < 0.1
    assert max(screened)[0] == 24 < max(unscreened)[0] <= 48


@pytest.mark.filterwarnings("ignore:.*too (small|few)")
@pytest.mark.parametrize("objective", ["default", "paper"])
@pytest.mark.parametrize(("calls", "count"), [(1, 40), (9, 40), (45, 40), (90, 3), (50, 1)])
def test_a_tiny_budget_or_set_ends_cleanly_within_the_cap(objective, calls, count):
    model = advice_world()
    run = optimize_prompt(model, topic_examples(count), budget=Budget(calls=calls), objective=objective)
    assert run.report.spend.calls == len(model.calls) <= calls


def test_a_dry_run_calls_no_model():
    model = advice_world()
    estimate = estimate_optimization(model, EXAMPLES)
    assert (estimate.calls, estimate.verdict_examples, estimate.warnings, model.calls) == (400, 35, [], [])
    assert "too small" in estimate_optimization(model, EXAMPLES, budget=Budget(calls=30)).warnings[0]


def test_a_run_stops_early_when_nearly_every_reply_is_unreadable():
    model = FunctionModel(
        reply=lambda messages, _: f"Do not answer at all, friend {'x' * (len(messages[-1].text) % 50)}."
    )
    report = optimize_prompt(model, EXAMPLES).report
    assert (report.verdict, len(model.calls) < 100) == ("not_measured", True)
    assert "unreadable" in report.notes[0]


def test_checkpoints_hold_no_dataset_and_stay_small(tmp_path):
    examples = topic_examples(1000)
    optimize_prompt(advice_world(), examples, objective="paper", budget=Budget(calls=900), run_dir=tmp_path)
    stored = (tmp_path / "checkpoints.sqlite").read_bytes()
    assert len(stored) < 1_000_000
    assert sum(example.question.encode() in stored for example in examples) < 20


def test_both_papers_work_in_one_chain_and_every_inner_call_counts():
    model = advice_world(sampled=True)
    prompted = AdvCoT(model=model, prompts=optimize_prompt(model, EXAMPLES).prompts, strategy="best_of_n")
    model.calls.clear()
    run = train_policy(prompted, EXAMPLES, embeddings=WordEmbeddings(), budget=Budget(calls=300))
    assert 280 < run.report.spend.calls == len(model.calls) <= 300
    assert run.report.before.calls == 6
    metadata = AdaReasoner(model=prompted, policy=run.policy).invoke(EXAMPLES[0].text).response_metadata
    assert (metadata["adv_cot"]["paths"], "action" in metadata["adareason"]) == (3, True)
