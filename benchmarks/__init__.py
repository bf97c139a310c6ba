"""Measurements behind docs/benchmarks.md. Run each as `python -m benchmarks.NAME`."""
