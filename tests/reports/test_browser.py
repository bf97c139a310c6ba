import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from langchain_adareason import Example
from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Proposal
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.results import Spend
from langchain_adareason.runs.evaluation import Evaluation, Row
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.pair import Pair
from langchain_adareason.tuning.acceptance import Change
from langchain_adareason.tuning.diagnosis import Confusion, Suspect
from langchain_adareason.tuning.report import SiteReport, TuningReport

HOSTILE = (
    """'"></title></svg></style><script>ran=1</script><img src=http://127.0.0.1/ onerror=ran=1>{{7*7}}"""
)
UNBROKEN = "x" * 300


def results_full_of(text):
    """Each kind of result, with `text` wherever a user's or a model's words can stand."""
    wrong, right = (Outcome(status="graded", score=score, output=text) for score in (0, 1))
    pairs = [Pair(question=text, reference=text, before=wrong, after=right)] * 8
    proposal = Proposal(round=1, side="generator", part="instruction", feedback=text, text=text, reason=text)
    names = [text, f"{text} again"]
    outcomes = dict(zip(names, (wrong, right), strict=True))
    rows = [
        Row(example=Example(question=text, answer=text, task=name), label=name, outcomes=outcomes)
        for name in names * 4
    ]
    return {
        "policy": PolicyReport.of(pairs, notes=[text], choices={text: {text: 1}}),
        "prompt": PromptReport.of(
            pairs,
            instruction_after=text,
            demonstrations=[Demonstration(input=text, output=text)],
            history=[proposal],
        ),
        "tuning": TuningReport.of(
            pairs,
            sites=[SiteReport(name=text, recipe=text, rules=[], before=text, after=f"{text} {text}")] * 2,
            changes=[
                Change(
                    site=text, kind="rule", description=text, gain=1, added_tokens=9, examples=8, is_kept=True
                )
            ],
            confusions=[Confusion(wanted=text, given=None, count=2)],
            suspects=[Suspect(example=text, question=text, reference=text, suggested=text)],
            advice=[text],
        ),
        "evaluation": Evaluation.of(names, rows, Spend(), [text]),
    }


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page(viewport={"width": 360, "height": 740}, offline=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "places"), [("policy", 35), ("prompt", 39), ("evaluation", 67), ("tuning", 49)]
)
def test_hostile_text_stays_text_and_nothing_is_requested(page, tmp_path, kind, places):
    result = results_full_of(HOSTILE)[kind]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    # The notebook's view has no content security policy, so only escaping protects it.
    views = {tmp_path / "page.html": result.to_html(), tmp_path / "cell.html": result._repr_html_()}
    for path, view in views.items():
        path.write_text(view, encoding="utf-8-sig")
        page.goto(path.as_uri())
        assert page.evaluate("window.ran") is None
        assert page.locator("script, img, [onerror]").count() == 0
        assert page.text_content("body").count(HOSTILE) == places
    assert requests == [path.as_uri() for path in views]


@pytest.mark.slow
def test_pages_fit_a_phone(page, policy_run, prompt_run):
    for result in (policy_run.report, prompt_run.report, *results_full_of(UNBROKEN).values()):
        page.set_content(result.to_html().replace("<details>", "<details open>"))
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_page_follows_the_colour_scheme(page, policy_run):
    page.set_content(policy_run.report.to_html())
    for scheme, paper in {"dark": "rgb(20, 23, 28)", "light": "rgb(255, 255, 255)"}.items():
        page.emulate_media(color_scheme=scheme)
        assert page.locator("body > div").evaluate("e => getComputedStyle(e).backgroundColor") == paper


def test_styles_stay_inside_a_notebook_cell(page, prompt_run):
    page.set_content(prompt_run._repr_html_())
    selectors = page.evaluate(
        "[...document.styleSheets].flatMap(s => [...s.cssRules].map(r => r.selectorText))"
    )
    assert selectors == [".adareason-report"]
