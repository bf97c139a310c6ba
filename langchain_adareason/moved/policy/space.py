import sys

from langchain_adareason.policy.actions import space

sys.modules[__name__] = space
