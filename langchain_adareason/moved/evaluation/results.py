import sys

from langchain_adareason.runs import evaluation

sys.modules[__name__] = evaluation
