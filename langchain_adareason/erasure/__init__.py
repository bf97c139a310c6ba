"""Removing an example from all that a folder holds."""
