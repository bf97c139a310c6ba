"""`tune` on problems whose answer is worked out: it asks for steps, and does not teach a model that reasons to stop."""

import re
import zlib

from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from rich.console import Console

from langchain_adareason import Budget, Example, Grade
from langchain_adareason.cli.views import report_view
from tests.support.helpdesk import is_proposer, router, tuned
from tests.support.world import FunctionModel

STEPS = (
    "I take the first amount, and then the second amount, and I carry what is left over to the next column. "
    * 2
)


def sums(count=60):
    terms = [(zlib.crc32(bytes([n])) % 150, 3 * n) for n in range(count)]
    return [
        Example(question=f"Add {a} and {b} in ledger{n}", answer=str(a + b)) for n, (a, b) in enumerate(terms)
    ]


def total_of(messages):
    return sum(map(int, re.search(r"Add (\d+) and (\d+)", messages[-1].text).groups()))


def shown(messages):
    return [each.text for each in messages if each.type == "ai"]


def solver(reply):
    def respond(messages, _):
        return "Rule: Carry with care." if is_proposer(messages) else reply(messages, total_of(messages))

    return FunctionModel(reply=respond)


def run_on(model, examples=None, **options):
    return tuned(model, examples or sums(), **{"reward": None, "budget": Budget(calls=260), **options})


def tried(run):
    return [each.description for each in run.report.changes]


def test_a_model_that_answers_at_once_is_asked_for_steps():
    def reply(messages, total):
        return f"{STEPS}\nAnswer: {total}" if "step by step" in messages[-1].text else str(total + total % 3)

    run = run_on(solver(reply))
    assert (run.report.verdict, run.report.sites[0].recipe) == ("improved", "a request for steps")


def test_a_model_that_reasons_well_opens_untouched():
    def reply(messages, total):
        return "-1" if shown(messages) else f"{STEPS}\nAnswer: {total + (total % 5 == 0)}"

    run = run_on(solver(reply))
    assert not [each for each in run.report.changes if each.is_kept or "worked" in each.description]
    assert (run.report.verdict, run.report.gain.value, run.report.is_withheld) == ("no_evidence", 0, True)


def test_a_run_that_keeps_nothing_shows_no_interval_of_the_call_against_itself():
    report = run_on(solver(lambda _, total: f"{STEPS}\nAnswer: {total + (total % 5 == 0)}")).report
    console = Console(width=200)
    with console.capture() as terminal:
        console.print(report_view(report))
    for view in (str(report), terminal.get(), report.to_html()):
        assert ("No change was kept" in view, "95% interval" in view) == (True, False)


def test_reasoning_that_beats_no_guess_gets_examples_at_once():
    def reply(messages, total):
        return ("Yes" if total % 2 else "No") if shown(messages) else f"{STEPS}\nAnswer: Yes"

    examples = [
        each.model_copy(update={"answer": "Yes" if int(each.answer) % 2 else "No"}) for each in sums()
    ]
    run = run_on(solver(reply), examples)
    assert (tried(run)[0], len(run.report.pairs), run.report.after.accuracy.value) == (
        "8 fixed examples",
        60,
        1,
    )


def test_reasoning_that_is_mostly_wrong_gets_examples_at_once():
    def reply(messages, total):
        return str(total) if shown(messages) else f"{STEPS}\nAnswer: {total + (total % 5 > 1)}"

    report = run_on(solver(reply)).report
    assert (report.verdict, len(report.pairs)) == ("improved", 60)


def test_examples_that_harm_such_reasoning_are_dropped():
    def reply(messages, total):
        return "-1" if shown(messages) else f"{STEPS}\nAnswer: {total + (total % 5 > 1)}"

    run = run_on(solver(reply))
    assert ("examples" in tried(run)[0], run.report.sites[0].recipe) == (True, "untouched")


def test_a_gain_found_later_is_not_diluted_by_the_untouched_round():
    def reply(messages, total):
        return str(total) if shown(messages) else f"{STEPS}\nAnswer: {total + total % 2}"

    report = run_on(solver(reply)).report
    assert (report.verdict, report.after.accuracy.value) == ("improved", 1)


def test_replies_that_cannot_be_read_get_the_models_own_readable_ones():
    def reward(output, example):
        return Grade(score=float(output.endswith(f"Answer: {example.answer}")), readable="Answer:" in output)

    def reply(messages, total):
        if shown(messages):
            return f"{STEPS}\nAnswer: {total}" if STEPS in shown(messages)[0] else "Answer: -1"
        return f"{STEPS}\n{'Answer:' if total % 2 else 'It makes'} {total}"

    report = run_on(solver(reply), reward=reward).report
    assert (report.verdict, "worked" in report.sites[0].recipe) == ("improved", True)


def test_reasoning_that_the_token_limit_cuts_off_is_asked_to_be_brief():
    def reply(messages, total):
        if total % 3 == 0 and "short lines" not in messages[-1].text:
            return AIMessage(STEPS, response_metadata={"finish_reason": "length"})
        return "-1" if shown(messages) else f"{STEPS}\nAnswer: {total}"

    run = run_on(solver(reply), sums(100), budget=Budget(calls=400))
    kept = [each.description for each in run.report.changes if each.is_kept]
    assert (run.report.verdict, kept) == ("improved", ["in brief steps"])


def test_a_rule_is_not_kept_for_the_answers_that_any_rewording_redraws():
    def kept_rules(seed):
        def respond(messages, _):
            draw = zlib.crc32(f"{seed}{[each.text for each in messages]}".encode())
            if is_proposer(messages):
                return f"Rule: Carry with care, as in method {draw % 1000}."
            total = total_of(messages)
            return f"{STEPS}\nAnswer: {total + (total % 5 < 2 and draw % 100 >= 25)}"

        run = run_on(FunctionModel(reply=respond), change="prompt")
        return sum(each.is_kept for each in run.report.changes)

    assert sum(map(kept_rules, range(4))) <= 1


def test_a_rule_that_mends_a_kind_of_problem_is_kept():
    def reply(messages, total):
        return f"{STEPS}\nAnswer: {total + (total % 3 == 0 and 'Carry' not in messages[0].text)}"

    report = run_on(solver(reply), change="prompt").report
    assert (report.verdict, report.sites[0].rules) == ("improved", ["Carry with care."])


def test_rationales_are_shown_from_the_start():
    def reply(messages, total):
        is_taught = any("Count on" in each for each in shown(messages))
        return f"{STEPS}\nAnswer: {total + (total % 2 and not is_taught)}"

    examples = [each.model_copy(update={"rationale": "Count on from the first."}) for each in sums()]
    run = run_on(solver(reply), examples, budget=Budget(calls=100))
    assert (run.report.verdict, "worked" in tried(run)[0]) == ("improved", True)


def test_of_two_prompts_the_one_that_is_cut_off_is_asked_to_be_brief():
    def program(llm):
        extract = ChatPromptTemplate([("system", "Give the number alone."), ("human", "Working: {working}")])
        return {"working": router(llm)} | extract | llm | StrOutputParser()

    def respond(messages, _):
        if "Working: " in messages[-1].text or is_proposer(messages):
            return "".join(re.findall(r"makes (\d+)", messages[-1].text)[:1]) or "-1"
        if total_of(messages) % 2 and "short lines" not in messages[-1].text:
            return AIMessage(STEPS, response_metadata={"finish_reason": "length"})
        return f"{STEPS}It makes {total_of(messages)}"

    model = FunctionModel(reply=respond)
    report = run_on(model, program=program, budget=Budget(calls=400)).report
    assert (report.verdict, [each.recipe for each in report.sites]) == (
        "improved",
        ["a request for brief steps", "untouched"],
    )
    assert not [messages for messages, _ in model.calls if "step by step" in messages[-1].text]
