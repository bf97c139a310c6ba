"""The report of a run that learns."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field

from langchain_adareason.errors import printable
from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.health import cut_off_notes
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.verdict import Comparison, Pair, explain
from langchain_adareason.runs.views import plots
from langchain_adareason.runs.views.page import Viewable


class Report(Comparison, Viewable):
    """What a run found and spent."""

    method: Literal["held_out", "prequential", "cross_validated"] = "held_out"
    """`prequential`: each example was scored by the policy as it stood before that example was seen.

    `cross_validated`: each was scored by the route that the other examples chose.
    """
    spend: Spend = Spend()
    notes: list[str] = Field(default_factory=list)

    @classmethod
    def on(
        cls, session: Session, pairs: Sequence[Pair], spend: Spend, notes: Sequence[str], **fields: Any
    ) -> Self:
        """The verdict on a session's `pairs`, with a method's own `notes` and `fields`."""
        sides = {"the baseline": [p.before for p in pairs], "what was learned": [p.after for p in pairs]}
        fields.setdefault("margin", session.task.options["margin"])
        return cls.of(
            pairs, spend=spend, notes=[*session.notes(notes, spend), *cut_off_notes(sides)], **fields
        )

    def __str__(self) -> str:
        return printable("\n".join([explain(self), *self.notes]))

    def _page(self) -> tuple[str, dict[str, Any]]:
        return "run", {"cost": plots.report_cost(self)}
