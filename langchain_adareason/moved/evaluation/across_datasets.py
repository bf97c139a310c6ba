import sys

from langchain_adareason.runs import across_datasets

sys.modules[__name__] = across_datasets
