import sys

from langchain_adareason.studio import answer

sys.modules[__name__] = answer
