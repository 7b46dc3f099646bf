"""Compares random nests of loops in NumPy, and compiled with the loop passes on and off."""

import collections
import functools
import sys
import traceback

from tools.fuzz.loops.checks import NotCompiled, check
from tools.fuzz.loops.programs import random_program
from tools.fuzz.seeds import over_seeds, parser_for


def verdict(options, seed):
    program = random_program(seed)
    if options.show:
        print(program, flush=True)
    try:
        return "raised alike" if isinstance(check(program), Exception) else "agreed"
    except NotCompiled as reason:
        print(f"{program}NOT COMPILED {seed}: {reason}\n", flush=True)
        return "not compiled"
    except Exception:
        print(f"{program}FAILED {seed}: {traceback.format_exc(limit=-3)}", flush=True)
        return "failed"


def main():
    options = parser_for("tools.fuzz.loops", __doc__).parse_args()
    verdicts = collections.Counter(over_seeds(functools.partial(verdict, options), options))
    print(f"seeds {options.first} to {options.first + options.count - 1}: {dict(sorted(verdicts.items()))}")
    return verdicts["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
