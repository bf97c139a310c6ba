"""`tune` as a preset of the graph."""

from langgraph.constants import END

from langchain_adareason.graph.preset import Preset
from langchain_adareason.tuning.estimate import estimate_run
from langchain_adareason.tuning.routes.routing import RoutedSearch
from langchain_adareason.tuning.search import Search
from langchain_adareason.tuning.setup import TuningSetup

TUNE = Preset(
    name="tune",
    setup=TuningSetup,
    estimate=estimate_run,
    begin=lambda setup, session: (RoutedSearch if setup.routes.is_wanted else Search)(setup, session),
    edges={
        "generator": ("discriminator",),
        "discriminator": ("proposer", "verifier"),
        "proposer": ("modifier",),
        "modifier": ("proposer", "generator", "review", "verifier"),
        "review": ("proposer", "generator", END),
        "verifier": ("review", END),
    },
)
