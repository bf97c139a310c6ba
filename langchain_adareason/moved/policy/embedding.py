import sys

from langchain_adareason.policy.features import embedding

sys.modules[__name__] = embedding
