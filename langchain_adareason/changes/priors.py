"""What each change is expected to gain before it is tried, in accuracy from 0 to 1.

A prior says what to try first, and breaks ties. Whether the user's call is changed at all is left to the verdict.
"""

from typing import NamedTuple


class Prior(NamedTuple):
    """Candidates are tried in the order of `expected + spread`."""

    expected: float = 0.0
    spread: float = 0.05
    """The standard deviation of the gain."""
    wrong_to_try: int = 16
    right_to_try: int = 20
    least_mended: float = float("-inf")
    """How many of the wrong answers it must mend, to be tried on right ones."""


_BEYOND_ONE = 1.5
"""Any change of wording may flip a single answer."""
_BEYOND_THREE = 3.5
"""It redraws a long line of reasoning, which alone mends about a quarter of the wrong answers."""
OFTEN = 0.2
"""The share of replies with some fault at which a change for that fault is worth a try."""

# fmt: off
FIRST_EXAMPLES      = Prior(0.01, 0.06)     # They were passed over or dropped before, so the large gain is unlikely.
NO_EXAMPLES         = Prior(-0.08, 0.08)    # Examples earn most of all live gains.
MORE_EXAMPLES       = Prior(0.01, 0.035)    # Returns diminish, but seldom turn.
FEWER_EXAMPLES      = Prior(-0.02, 0.04)    # The mirror of that, for a smaller bill.
WORKED_FOR_LABELS   = Prior(-0.04, 0.04)    # Reasoning adds little to a label,
WORKED_FOR_PROBLEMS = Prior(-0.04, 0.1)     # and may add or cost much where an answer is worked out.
HINT                = Prior(0.0, 0.035)     # It did not beat the untouched call by enough to open with.
OTHER_EXAMPLES      = Prior(-0.01, 0.035)   # The opening chose by evidence, so another choice is likely worse,
FIXED_FOR_NEAREST   = Prior(-0.05, 0.035)   # the more so where neighbours are known to have alike answers.
FORM_RULE           = Prior(0.0, 0.1)       # It can turn unreadable replies into right ones,
FORM_RULE_ON_TOP    = Prior(0.0, 0.015)     # but examples already show the form.
STEP_BY_STEP        = Prior(0.0, 0.12)      # It helps some tasks greatly, and harms others as much.
BRIEF_STEPS         = Prior(0.03, 0.12)     # A reply that is cut off has no answer, so it has nothing to lose.
COOLER              = Prior(-0.01, 0.08, 8, 20, _BEYOND_ONE)  # Where it matters, a few answers show it.
OTHER_EFFORT        = Prior(-0.01, 0.07, 8, 20, _BEYOND_ONE)  # Likewise, and these trials may be costly.
CALIBRATED          = Prior(0.2, 0.5, 12, 12)  # On the rows whose label it changes. It was cross-validated.
GROUNDED            = Prior(0.1, 0.15, 12, 12)  # Likewise. It is known to bring those rows nearer their references.
NO_GROUNDING        = Prior(0.01, 0.03)     # An earlier policy's. Unless it still mends, it only holds replies back.
WRITTEN             = Prior(0.0, 0.3, 6, 4, _BEYOND_ONE)      # On failures like those that it was written for.
WRITTEN_FOR_STEPS   = Prior(0.0, 0.3, 6, 4, _BEYOND_THREE)    # The same, where the model reasons.
WRITTEN_ELSEWHERE   = Prior(-0.003, 0.03, 0, 5)               # Each added sentence distracts a little.
# fmt: on
