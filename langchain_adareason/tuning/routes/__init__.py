"""Choosing the model and the thinking for each question, within a loss that the user sets."""
