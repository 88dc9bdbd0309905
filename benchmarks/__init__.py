"""Measurements of the toolkit. Run them from the checkout, as `python -m benchmarks.NAME`."""
