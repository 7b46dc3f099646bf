"""Compares random programs in NumPy, eager numtape, jit and finite differences, with bounds checks on."""

import argparse
import collections
import faulthandler
import os
import sys
import traceback

import numtape as nt
from tools.fuzz.checks import check
from tools.fuzz.programs import random_program


def verdict(program):
    try:
        return "agreed" if check(program) else "agreed, at a kink"
    except nt.Error as error:
        print(f"{program}REFUSED {program.seed}: {error}\n", flush=True)
        return "refused"
    except Exception:
        print(f"{program}FAILED {program.seed}: {traceback.format_exc(limit=-3)}", flush=True)
        return "failed"


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to run")
    parser.add_argument("--show", action="store_true", help="print each program first, to find one that crashes")
    options = parser.parse_args()
    os.environ["NUMTAPE_CHECK_BOUNDS"] = "1"
    faulthandler.enable()
    verdicts = collections.Counter()
    for seed in range(options.first, options.first + options.count):
        program = random_program(seed)
        if options.show:
            print(program, flush=True)
        verdicts[verdict(program)] += 1
    print(f"seeds {options.first} to {seed}: {dict(sorted(verdicts.items()))}")
    return verdicts["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
