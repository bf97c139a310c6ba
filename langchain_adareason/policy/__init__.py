"""A policy at work, and its saved form."""
