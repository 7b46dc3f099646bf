"""References and random programs for the control-flow constructs."""
