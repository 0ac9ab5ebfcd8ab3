"""The benchmark suite and its records. See docs/performance.md."""
