"""Compares random programs in NumPy, eager numtape, jit and finite differences, with bounds checks on."""

import sys
import traceback

import numtape as nt
from tools.fuzz.checks import check
from tools.fuzz.programs import random_program
from tools.fuzz.seeds import parser_for, tally


def verdict(options, seed):
    program = random_program(seed)
    if options.show:
        print(program, flush=True)
    try:
        return "agreed" if check(program) else "agreed, at a kink"
    except nt.Error as error:
        print(f"{program}REFUSED {program.seed}: {error}\n", flush=True)
        return "refused"
    except Exception:
        print(f"{program}FAILED {program.seed}: {traceback.format_exc(limit=-3)}", flush=True)
        return "failed"


def main():
    return tally(verdict, parser_for("tools.fuzz", __doc__).parse_args())


if __name__ == "__main__":
    sys.exit(main())
