"""Facts about graphs: the ranges and affine forms of integers, what is live, and what depends on what."""
