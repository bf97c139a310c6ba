"""Who races, in the order of running: the cheapest and most telling first."""

from functools import partial
from pathlib import Path

from benchmarks.race import by_hand, ideas, ours
from benchmarks.race.heat import Entrant
from benchmarks.race.peer import Peer
from langchain_adareason import train_policy

GEPA_RELEASE = "gepa==0.1.4"
_SCRIPTS = Path(__file__).with_name("peers")
_DSPY = Peer(_SCRIPTS / "run_dspy.py", ("dspy==3.4.1", "numpy"))
_GEPA = Peer(_SCRIPTS / "run_gepa.py", (GEPA_RELEASE, "openai"))

RIVAL = "nearest-4"

_FIRST_THREE = ("tickets", "bookings", "passages")
_WITH_PEERS = (*_FIRST_THREE, "nuance", "calls", "sql", "symbolic")
"""The last four were named before any peer had a score on them."""
TASKS = (*_WITH_PEERS, "intents", "pairs", "foreign", "entities", "rewrite", "maths", "mixed")

ENTRANTS = {
    "untouched": Entrant(by_hand.untouched),
    "fixed-16": Entrant(partial(by_hand.fixed, count=16)),
    RIVAL: Entrant(partial(by_hand.nearest, count=4)),
    "step-by-step": Entrant(by_hand.step_by_step),
    "tune": Entrant(ours.tuned, is_budgeted=True),
    "opening": Entrant(ours.opening, is_budgeted=True),
    "its-examples": Entrant(ours.its_examples, is_budgeted=True),
    "dspy-bootstrap": Entrant(_DSPY.learn, only_on=_WITH_PEERS),
    "dspy-knn": Entrant(partial(_DSPY.learn, neighbours=4), only_on=_WITH_PEERS),
    "gepa": Entrant(_GEPA.learn, is_budgeted=True, only_on=_WITH_PEERS),
    "train-policy": Entrant(
        partial(ours.policy, optimiser=train_policy), is_budgeted=True, only_on=["mixed"]
    ),
    "optimize-prompt": Entrant(ours.prompts, is_budgeted=True, only_on=["mixed"]),
    "cached-block": Entrant(partial(by_hand.nearest, count=4, after=48), only_on=()),
    "definitions": Entrant(partial(ideas.definitions, count=16), only_on=()),
    "steps-if-unsure": Entrant(
        partial(ideas.where_unsure, first=partial(by_hand.fixed, count=16), second=by_hand.step_by_step),
        only_on=(),
    ),
    "vote-if-unsure": Entrant(
        partial(ideas.where_unsure, first=by_hand.untouched, second=ideas.vote), only_on=()
    ),
}
