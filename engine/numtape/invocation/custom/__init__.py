"""A call of a function whose derivatives the user writes."""
