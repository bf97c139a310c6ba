"""A program's tools in a run: finding them, consent to running them, and the results that stand in."""
