"""A differential fuzzer of stateful Python. Run `python -m tools.fuzz.stateful --help`."""
