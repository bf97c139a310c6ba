"""Examples, their files, and how answers are read and rewarded."""
