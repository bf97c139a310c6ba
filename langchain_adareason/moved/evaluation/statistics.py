import sys

from langchain_adareason.runs import statistics

sys.modules[__name__] = statistics
