"""One call of a transformed function: recorded on a tape, traced and compiled, or given custom derivatives."""
