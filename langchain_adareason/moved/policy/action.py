import sys

from langchain_adareason.policy.actions import action

sys.modules[__name__] = action
