"""Results as HTML. The templates escape every value, and nothing is ever marked safe."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from langchain_adareason.adv_cot.report import PromptReport
from langchain_adareason.evaluation.results import Evaluation
from langchain_adareason.evaluation.verdict import Report, explain
from langchain_adareason.evaluation.viewable import Viewable
from langchain_adareason.policy.report import PolicyReport
from langchain_adareason.reports import changes, plots
from langchain_adareason.reports.terminal import ranking, spend_line


def render(result: Viewable, *, standalone: bool) -> str:
    """A whole document, or a fragment whose styles apply to itself alone."""
    if isinstance(result, Evaluation):
        template, values = "evaluation", _evaluation(result)
    elif isinstance(result, PolicyReport):
        cost = plots.report_cost(result, result.frontier)
        template, values = "policy", {"cost": cost, "curve": plots.learning_curve(result)}
    elif isinstance(result, PromptReport):
        template, values = "prompt", {"cost": plots.report_cost(result), "losses": plots.losses(result)}
    elif isinstance(result, Report):
        template, values = "run", {"cost": plots.report_cost(result)}
    else:
        raise TypeError(f"A {type(result).__name__} has no page.")
    html = _templates().get_template(f"{template}.html").render(values, result=result, standalone=standalone)
    # A reply cut inside an emoji leaves half a surrogate pair, which no file or notebook can hold.
    return html.encode(errors="replace").decode()


def _evaluation(evaluation: Evaluation) -> dict[str, Any]:
    summaries = {name: method.overall for name, method in evaluation.methods.items()}
    outcomes = {name: [row.outcomes[name] for row in evaluation.rows] for name in summaries}
    return {
        "ranking": ranking(evaluation),
        "summaries": summaries,
        "cost": plots.accuracy_against_cost(outcomes),
    }


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("langchain_adareason.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        diff=changes.word_diff,
        explain=explain,
        flips=changes.flips,
        gain_axis=plots.gain_axis,
        percent="{:.0%}".format,
        points=lambda share: _signed(100 * share, 1),
        shorten=changes.shorten,
        signed=_signed,
        spend_line=spend_line,
    )
    return environment


def _signed(value: float, digits: int = 0) -> str:
    return f"{value:+z,.{digits}f}".replace("-", "\N{MINUS SIGN}")
