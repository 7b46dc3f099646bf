"""Compares random nests of loops in NumPy, and compiled with the loop passes on and off."""

import sys
import traceback

from tools.fuzz.loops.checks import NotCompiled, check
from tools.fuzz.loops.programs import random_program
from tools.fuzz.seeds import parser_for, tally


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
    return tally(verdict, parser_for("tools.fuzz.loops", __doc__).parse_args())


if __name__ == "__main__":
    sys.exit(main())
