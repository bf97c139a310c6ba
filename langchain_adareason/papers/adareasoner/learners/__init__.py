"""Learners, behind one ask/tell interface."""
