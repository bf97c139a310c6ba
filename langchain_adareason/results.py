"""The types of what runs return, for annotations, and the test of a gain across datasets."""

from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.graph.result import PolicyRun
from langchain_adareason.models.budget import Spend
from langchain_adareason.papers.adv_cot.preset import PromptRun
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.runs.across_datasets import compare_across_datasets
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.runs.evaluation import Evaluation
from langchain_adareason.runs.verdict import Comparison
from langchain_adareason.tuning.report import TuningReport

__all__ = [
    "Comparison",
    "Estimate",
    "Evaluation",
    "PolicyReport",
    "PolicyRun",
    "PromptReport",
    "PromptRun",
    "Spend",
    "TuningReport",
    "compare_across_datasets",
]
