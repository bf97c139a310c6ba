"""What adv-CoT's game is played for. A run chooses one objective, once."""

from langchain_adareason.papers.adv_cot.objectives.base import Objective
from langchain_adareason.papers.adv_cot.objectives.default import Default
from langchain_adareason.papers.adv_cot.objectives.paper import Paper

OBJECTIVES: dict[str, Objective] = {
    "default": Default(),
    "paper": Paper(),
    "adv-icl": Paper(gives_reasons=False),
}
