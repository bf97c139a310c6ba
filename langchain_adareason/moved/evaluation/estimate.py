import sys

from langchain_adareason.runs import estimate

sys.modules[__name__] = estimate
