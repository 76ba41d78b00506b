"""Machine code in this process: loading it, its threads, and its names for `perf`."""
