"""Random programs give the same values and gradients however they are run.

Set NUMTAPE_TEST_SEEDS to run more of them.
"""

import os

import pytest

from tests.support.compiler.differential import check_program
from tests.support.compiler.random_programs import random_program

SEEDS = range(int(os.environ.get("NUMTAPE_TEST_SEEDS", 150)))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_agrees(seed, request, threads):
    threads(3)
    if seed % 2:
        request.getfixturevalue("small_tiles")
    program = random_program(seed)
    print(program)  # shown on failure
    check_program(program)


def test_a_seed_names_one_program():
    assert str(random_program(7)) == str(random_program(7)) != str(random_program(8))
