import sys

from langchain_adareason.policy.serving import policy

sys.modules[__name__] = policy
