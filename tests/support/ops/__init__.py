"""A record for each function, and the checks that run one."""
