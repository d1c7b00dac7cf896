"""Each module runs as `python -m benchmarks.NAME`, and prints a line for each figure."""
