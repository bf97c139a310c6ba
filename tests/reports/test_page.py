import html
import re

import pytest

from langchain_adareason import Budget, Example, Prices, evaluate
from langchain_adareason.errors import UsageError
from langchain_adareason.graph.report import PolicyReport, Report
from langchain_adareason.papers.adv_cot.prompts import Demonstration
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.results import Spend
from langchain_adareason.runs.evaluation import Evaluation
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.pair import Pair
from langchain_adareason.tuning.acceptance import Change
from langchain_adareason.tuning.report import SiteReport, TuningReport
from tests.support.world import topic_examples, world


def words(result):
    """What a reader sees on the page, on one line."""
    body = re.sub(r"(?s)<(style|title)>.*?</\1>", "", result.to_html())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).replace("−", "-").split())


def pairs(count, before, after, tokens_after=50, question="Question"):
    """A score of None is a failed call."""

    def outcome(score, tokens):
        status = "failed" if score is None else "graded"
        return Outcome(status=status, score=score or 0, spend=Spend(calls=1, output_tokens=tokens))

    sides = {"before": outcome(before, 50), "after": outcome(after, tokens_after)}
    return [Pair(question=f"{question} {number}?", reference="4", **sides) for number in range(count)]


@pytest.mark.parametrize(
    ("given", "opening", "detail"),
    [
        (pairs(20, 0, 1) + pairs(20, 1, 1), "Improved It is more accurate.", "+50.0 points"),
        (pairs(20, 1, 0) + pairs(20, 1, 1), "Worse It is less accurate.", "The run returned the baseline."),
        (pairs(99, 1, 1, tokens_after=20), "Cheaper It costs less", "-30 tokens a question"),
        (pairs(6, 0, 1) + pairs(4, 1, 0), "No evidence of a gain The interval", "would likely decide it."),
        (pairs(3, 0, 1), "Not measured A verdict needs at least 8 examples", "3 fixed"),
    ],
)
def test_the_page_leads_with_the_verdict(given, opening, detail):
    text = words(Report.of(given))
    assert text.partition("output tokens. ")[2].startswith(opening)
    assert detail in text


def test_changed_questions_are_capped_and_failures_left_out():
    given = pairs(13, 0.2, 0.9, question="Mended") + pairs(2, 1, 0, question="Spoilt")
    text = words(Report.of(given + pairs(4, 1, None, question="Lost") + pairs(5, 0.6, 0.8, question="Same")))
    assert re.search(r"13 fixed Mended 0\?.* And 3 more\. 2 broken Spoilt 0\?", text)
    assert [text.count(name) for name in ("Mended", "Spoilt", "Lost", "Same")] == [10, 2, 0, 0]
    assert "Left out because a call failed: 4 of 24 examples." in text


def test_a_long_question_keeps_both_ends():
    report = Report.of(pairs(10, 0, 1, question="Start " + "context " * 50_000 + "end"))
    assert re.search(r"Start context .{0,80} \[…\] .{0,80} end 0\?", words(report))
    assert len(report.to_html()) < 60_000


def test_a_policy_page_shows_its_choices_and_marks_the_forecast(policy_run):
    report, text = policy_run.report, words(policy_run.report)
    assert f"{100 * report.gain.low:+.1f} to {100 * report.gain.high:+.1f}" in text
    assert re.search(
        rf"Before {report.before.accuracy.value:.0%} .* After {report.after.accuracy.value:.0%}", text
    )
    for task in ("orchard", "railway"):
        action, count = next(iter(report.choices[task].items()))
        assert f"{task} 50 training questions {action} {count / 50:.0%}" in text
    assert "a forecast, not a measurement" in text
    assert report.to_html().count("<title>Latest stretch") == len(report.learning_curve) == 10


def test_a_prompt_page_shows_every_proposal(prompt_run):
    report, text = prompt_run.report, words(prompt_run.report)
    assert report.history == prompt_run.learned.history
    assert report.demonstrations == prompt_run.learned.generator.demonstrations
    assert len(re.findall(r"(?:kept|dropped|malformed) Round \d", text)) == report.proposals > 0
    assert "Watch the units." in "".join(re.findall("<ins>(.*?)</ins>", report.to_html(), re.DOTALL))


def test_an_added_turn_is_marked_whole():
    site = SiteReport(
        name="", recipe="", rules=[], before="[human] Why?", after="[human] Who?\n[ai] Me.\n[human] Why?"
    )
    assert (
        "<ins>[human] Who?\n[ai] Me.\n</ins><span>[human] Why?</span>" in TuningReport(sites=[site]).to_html()
    )


def test_a_change_that_was_tried_again_is_listed_once_with_its_latest_figures():
    tried = [
        ("examples", "8 nearest examples, 1 rule", 0.3, True),
        ("examples", "no examples", -0.3, False),
        ("rule", "Refunds go to billing.", 0.05, True),
        ("settings", "temperature=0", 0, False),
        ("examples", "no examples", -0.2, False),
        ("examples", "no examples", 0, True),
    ]
    same = {"site": "", "added_tokens": 9, "examples": 20}
    changes = [Change(kind=k, description=d, gain=g, is_kept=kept, **same) for k, d, g, kept in tried]
    figures = "points and +9 tokens a question, on 20 examples."
    assert (
        f"kept Send 8 nearest examples, 1 rule +30.0 {figures} "
        f"kept Add a rule: Refunds go to billing. +5.0 {figures} "
        f"not kept Set temperature=0 +0.0 {figures} "
        f"not kept Leave out the few-shot examples -20.0 {figures} This was the last of 2 tries. "
        f"kept Leave out the few-shot examples +0.0 {figures}"
    ) in words(TuningReport(changes=changes))
    assert "during the search. Your call is handed back" in words(
        TuningReport(changes=changes, is_withheld=True)
    )


def test_the_diff_marks_only_what_changed():
    report = PromptReport(
        instruction_before="Think fast and answer.",
        instruction_after="Think slowly and answer. Check.",
        demonstrations=[Demonstration(input="2+2?", output="4")],
    )
    marked = "<span>Think </span><del>fast </del><ins>slowly </ins><span>and answer. </span><ins>Check.</ins>"
    assert marked in report.to_html()
    assert "added 2+2? Input 2+2? Output 4" in words(report)


def test_a_round_without_j_leaves_a_gap():
    curve = re.search(r'(?s)<g class="curve">.*?</g>', PromptReport(losses=[-2, None, -1, 0]).to_html())[0]
    assert re.findall(r'cx="(.*?)%" cy="(.*?)%"', curve) == [
        ("0.00", "100.00"),
        ("66.67", "50.00"),
        ("100.00", "0.00"),
    ]
    assert curve.count("<line") == 1


def test_an_evaluation_compares_each_method_with_the_first(tmp_path):
    examples = [e.model_copy(update={"task": f"task{n % 2}"}) for n, e in enumerate(topic_examples(12))]
    methods = {"plain": world(lambda _: 0), "right": world(lambda _: 1), "twin": world(lambda _: 0)}
    budget = Budget(calls=99, prices=Prices(input=0, output=1000))
    evaluation = evaluate(methods, examples, budget=budget, run_dir=tmp_path)
    text = words(evaluation)
    assert re.search("right against plain Improved .* twin against plain No evidence", text)
    assert re.search(r"task1 0% \(0–31\) 100% \(69–100\) 0%", text)
    assert "<title>right: 100% at $7</title>" in evaluation.to_html()
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == evaluation.to_html()


def test_one_method_has_no_verdict():
    text = words(evaluate({"only": world(lambda _: 1)}, [Example(question="Case 4?", answer="4")]))
    assert "only 100% (27–100) accurate There is no verdict" in text


@pytest.mark.parametrize(
    "empty",
    [
        PolicyReport(),
        PromptReport(losses=[None]),
        Report.of(pairs(9, None, None)),
        Evaluation.of(["a"], [], Spend(), []),
        Evaluation.of(["a", "b"], [], Spend(), []),
    ],
)
def test_an_empty_result_has_no_plots(empty):
    assert "Not measured" in words(empty)
    assert "None" not in words(empty)
    assert "<svg" not in empty.to_html()


def test_runs_save_their_page_and_show_it_in_notebooks(policy_run, prompt_run, runs_folder):
    for name, run in {"policy": policy_run, "prompt": prompt_run}.items():
        page = (runs_folder / name / "report.html").read_text(encoding="utf-8")
        saved = type(run.report).model_validate_json((runs_folder / name / "report.json").read_bytes())
        assert page == run.report.to_html() == saved.to_html()
        assert run._repr_html_().startswith("<div")
        assert run._repr_html_().strip() in page


def test_half_a_surrogate_pair_can_be_written(tmp_path):
    path = tmp_path / "new" / "page.html"
    page = Report(notes=["cut \ud83d"]).to_html(path)
    assert "cut ?" in page == path.read_text(encoding="utf-8")


def test_an_unwritable_path_is_named(tmp_path):
    with pytest.raises(UsageError, match="Cannot save the report as"):
        Report().to_html(tmp_path)
