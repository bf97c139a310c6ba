import sys

from langchain_adareason.studio import agent

sys.modules[__name__] = agent
