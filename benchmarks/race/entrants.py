"""Who races, in the order of running: the cheapest and most telling first."""

from functools import partial
from pathlib import Path

from benchmarks.race import by_hand, ours
from benchmarks.race.heat import Entrant
from benchmarks.race.peer import Peer
from langchain_adareason import train_policy

GEPA_RELEASE = "gepa==0.1.4"
_SCRIPTS = Path(__file__).with_name("peers")
_DSPY = Peer(_SCRIPTS / "run_dspy.py", ("dspy==3.4.1", "numpy"))
_GEPA = Peer(_SCRIPTS / "run_gepa.py", (GEPA_RELEASE, "openai"))

RIVAL = "nearest-4"

ENTRANTS = {
    "untouched": Entrant(by_hand.untouched),
    RIVAL: Entrant(partial(by_hand.nearest, count=4)),
    "tune": Entrant(ours.tuned, is_budgeted=True),
    "fixed-16": Entrant(partial(by_hand.fixed, count=16)),
    "dspy-bootstrap": Entrant(_DSPY.learn),
    "policy-extended": Entrant(
        partial(ours.policy, optimiser=train_policy, cost_weight=0.1, space="extended"), is_budgeted=True
    ),
    "dspy-knn": Entrant(partial(_DSPY.learn, neighbours=4)),
    "gepa": Entrant(_GEPA.learn, is_budgeted=True),
    "policy-default": Entrant(
        partial(ours.policy, optimiser=train_policy, cost_weight=0.1), is_budgeted=True, only_on="tickets"
    ),
    "optimize-prompt": Entrant(ours.prompts, is_budgeted=True, only_on="tickets"),
    "tune-examples": Entrant(partial(ours.tuned, change="examples"), is_budgeted=True, only_on="tickets"),
    "tune-prompt": Entrant(partial(ours.tuned, change="prompt"), is_budgeted=True, only_on="tickets"),
    "tune-alike": Entrant(ours.tuned_alike, is_budgeted=True, only_on="tickets"),
}
