"""A differential fuzzer of whole programs. Run `python -m tools.fuzz --help`."""
