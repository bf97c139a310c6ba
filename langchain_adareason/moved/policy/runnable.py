import sys

from langchain_adareason.policy.serving import runnable

sys.modules[__name__] = runnable
