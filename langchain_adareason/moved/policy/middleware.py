import sys

from langchain_adareason.policy.serving import middleware

sys.modules[__name__] = middleware
