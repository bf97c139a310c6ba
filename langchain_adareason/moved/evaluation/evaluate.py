import sys

from langchain_adareason.runs import evaluate

sys.modules[__name__] = evaluate
