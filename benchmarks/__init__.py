"""Reproduction and speed scripts. Run each as `python -m benchmarks.NAME`."""
