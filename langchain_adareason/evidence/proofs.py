"""Running the program on replies made from the references, to see whether they pass its parser and reward."""

from collections.abc import Mapping, Sequence
from itertools import count

from langchain_core.messages import AIMessage

from langchain_adareason.digest import digest
from langchain_adareason.evidence.trials import Episode, TrialLog
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.prompting.sites import Asked, Site, site_of
from langchain_adareason.prompting.turns import value_of
from langchain_adareason.runs.program import Exchange, Trial

PASSING = 0.5
"""What a reference must earn as a reply. A judge or an entailment model may not give even that full marks."""


def exchange_at(index: int, sites: Sequence[Site], episode: Episode) -> Exchange | None:
    """The episode's last exchange at one of the `sites`, as it began: an agent's tools may change on the way."""
    here = [each for each in episode.exchanges if site_of(each.asked, sites) == index]
    if not here:
        return None
    first = next(each.asked for each in here if each.asked.key == here[-1].asked.key)
    return here[-1].model_copy(update={"asked": first})


def replies_in(episode: Episode, sites: Sequence[Site]) -> dict[int | None, Shown | Edit]:
    """What each site last replied."""
    return {site_of(each.asked, sites): each.turns for each in episode.exchanges}


def scripted(
    log: TrialLog,
    row: int,
    sites: Sequence[Site],
    replies: Mapping[int | None, Shown | Edit],
    *,
    may_ask: bool = False,
) -> Trial:
    """A trial in which each site gives these `replies`, or asks the model under an edit.

    With `may_ask`, the model writes the turn after a site's calls, and every turn of a site that has no reply.
    """

    def editor(asked: Asked) -> Edit | AIMessage:
        shown = replies.get(site_of(asked, sites), Shown(question=""))
        if isinstance(shown, Edit):
            return shown
        turns = shown.replies(f"ref{number:06}" for number in count())
        given = [turn for turn in turns if isinstance(turn, AIMessage) and (turn.text or turn.tool_calls)]
        if not (left := given[asked.step :]):
            return Edit() if may_ask and (not given or asked.step == len(given)) else AIMessage("")
        # OpenAI's parser for `json_schema` reads this field, and not the text.
        if asked.is_bound and isinstance(value := value_of(shown), dict):
            left[0].additional_kwargs["parsed"] = value
        return left[0]

    source = digest([*replies.values(), *[may_ask] * may_ask])
    return Trial(log.session.task.program, log.examples[row], source=source, editor=editor)
