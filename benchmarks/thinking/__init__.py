"""Thinking on and off, for each question: replies of SmolLM3-3B, recorded once and replayed."""
