"""The CPU back end: explicit vector code, a pool of threads and one native driver."""
