"""A trained policy at work, and its saved form."""
