"""Compares random stateful programs in plain Python and under jit, value_and_grad, and both."""

import collections
import functools
import re
import signal
import sys
import time
from typing import NamedTuple

import numtape as nt
from tools.fuzz.seeds import over_seeds, parser_for
from tools.fuzz.stateful.checks import check
from tools.fuzz.stateful.comparison import Difference
from tools.fuzz.stateful.shrinking import shrunk
from tools.fuzz.stateful.writing import random_program

_SECONDS_ALLOWED = 30


class Verdict(NamedTuple):
    word: str
    kind: str = ""
    detail: str = ""


class _Timeout(BaseException):
    """No `except Exception` of a program catches it."""


def _time_out(*_):
    raise _Timeout


def judged(program, tally=None):
    signal.signal(signal.SIGALRM, _time_out)
    signal.alarm(_SECONDS_ALLOWED)
    try:
        check(program, tally)
    except nt.Error as error:
        summary = re.sub(r"\d+", "N", str(error).splitlines()[0])[:90]
        return Verdict("REFUSED", f"{type(error).__name__}: {summary}", str(error))
    except Difference as difference:
        return Verdict("FAILED", difference.kind, "\n".join([str(difference), *difference.__notes__]))
    except _Timeout:
        return Verdict("FAILED", "no answer", f"no answer in {_SECONDS_ALLOWED} s")
    finally:
        signal.alarm(0)
    return Verdict("agreed")


def run(options, seed):
    start, tally = time.process_time(), collections.Counter()
    program = random_program(seed)
    if options.show:
        print(program, flush=True)
    verdict = judged(program, tally)
    tally["seconds in all"] = time.process_time() - start
    if verdict.word == "FAILED" or (verdict.word == "REFUSED" and options.refusals):
        if options.shrink:
            program = shrunk(program, lambda smaller: judged(smaller)[:2] == verdict[:2])
        detail = judged(program).detail if options.shrink else verdict.detail
        print(f"{program}{verdict.word} {seed}, {program.mode}: {detail}\n", flush=True)
    return seed, verdict, tally


def main():
    parser = parser_for("tools.fuzz.stateful", __doc__)
    parser.add_argument("--shrink", action="store_true", help="drop what a printed program does not need")
    parser.add_argument("--refusals", action="store_true", help="print the programs that raise an nt.Error too")
    options = parser.parse_args()
    start, seeds, total = time.perf_counter(), collections.defaultdict(list), collections.Counter()
    for seed, verdict, tally in over_seeds(functools.partial(run, options), options):
        seeds[verdict.word, verdict.kind].append(seed)
        total.update({verdict.word: 1, **tally})
    for (word, kind), found in sorted(seeds.items(), key=lambda entry: (entry[0][0], -len(entry[1]))):
        if kind:
            print(f"{len(found):6} {word} {kind} (seeds {', '.join(map(str, found[:5]))})")
    agreed, refused, failed = total["agreed"], total["REFUSED"], total["FAILED"]
    first, later, whole = (total[f"seconds in {part}"] for part in ("first calls", "later calls", "all"))
    print(
        f"seeds {options.first} to {seed}: {agreed} agreed, {refused} refused, {failed} failed",
        f"{total['calls']} calls agreed, with {total['calls that raise']} exceptions and {total['gradients']} slopes",
        f"{options.count / (time.perf_counter() - start):.1f} programs a second. Of {whole:.0f} s of processor time,",
        f"numtape's first calls took {first / whole:.0%}, and its later ones {later / whole:.0%}.",
        sep="\n",
    )
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
