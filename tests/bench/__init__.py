"""The benchmarks behind `tools/dev bench` and docs/performance.md."""
