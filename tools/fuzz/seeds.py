"""What the fuzzers' command lines share: a range of seeds, and processes to spread it over."""

import argparse
import collections
import faulthandler
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor


def parser_for(module, description):
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to run")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes run them")
    parser.add_argument("--show", action="store_true", help="print each program first, to find one that crashes")
    return parser


def over_seeds(run, options):
    """Yields `run(seed)` for each seed, in order."""
    os.environ["NUMTAPE_CHECK_BOUNDS"] = "1"
    faulthandler.enable()
    seeds = range(options.first, options.first + options.count)
    if options.jobs == 1:
        yield from map(run, seeds)
        return
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        yield from pool.map(run, seeds, chunksize=10)


def tally(verdict, options):
    """Print how many seeds got each verdict. Returns whether any has failed."""
    verdicts = collections.Counter(over_seeds(functools.partial(verdict, options), options))
    print(f"seeds {options.first} to {options.first + options.count - 1}: {dict(sorted(verdicts.items()))}")
    return verdicts["failed"] > 0
