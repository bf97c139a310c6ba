"""`python -m langchain_adareason.cli`."""

from langchain_adareason.cli import main

main()
