"""The benchmarks that `make bench` runs with asv."""
