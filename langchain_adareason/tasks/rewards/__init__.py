"""Ways to score a program's output against an example."""
