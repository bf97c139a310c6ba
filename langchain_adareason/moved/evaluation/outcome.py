import sys

from langchain_adareason.runs import outcome

sys.modules[__name__] = outcome
