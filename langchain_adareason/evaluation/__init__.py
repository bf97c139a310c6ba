"""Running a program over examples, and judging the difference between two."""
