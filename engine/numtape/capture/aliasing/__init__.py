"""Several names for one array or container, of which a trace may see only some."""
