import sys

from langchain_adareason.runs import verdict

sys.modules[__name__] = verdict
