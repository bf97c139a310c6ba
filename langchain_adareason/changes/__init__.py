"""The kinds of change that `tune` tries, each in one file."""

from langchain_adareason.changes.calibration import Calibrating
from langchain_adareason.changes.descriptions import Descriptions
from langchain_adareason.changes.examples import FewShot
from langchain_adareason.changes.grounding import GroundedValues
from langchain_adareason.changes.kind import Kind
from langchain_adareason.changes.reasoning import Reasoning
from langchain_adareason.changes.rules import Rules
from langchain_adareason.changes.settings import ModelSettings

KINDS: tuple[type[Kind], ...] = (
    FewShot,
    Rules,
    Descriptions,
    Reasoning,
    ModelSettings,
    Calibrating,
    GroundedValues,
)
"""Each makes its opening on top of those before it."""
