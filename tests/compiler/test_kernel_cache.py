"""The disk cache saves compilations, and never costs a result."""

import pytest
from fresh_process import run_python

from numtape_kernels import cache

#: Prints a result, how many modules it compiled, and how many warnings it gave.
COUNTING = """
    import warnings, numpy as np, numtape as nt
    from numtape_kernels.cpu import loader

    compiled, optimized = [], loader._optimized
    loader._optimized = lambda text: compiled.append(text) or optimized(text)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        result = nt.jit(nt.grad(lambda x: np.sum(np.tanh(x @ x))))(np.full((20, 20), 0.1))
    print(result.sum().hex(), len(compiled), len(given))
"""


def run_with(folder):
    result, compilations, warnings = run_python(COUNTING, NUMTAPE_CACHE_DIR=folder).split()
    return result, int(compilations), int(warnings)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMTAPE_CACHE_DIR", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def test_a_later_process_compiles_only_what_is_damaged(folder):
    result, compilations, _ = run_with(folder)
    entries = sorted(folder.iterdir())
    assert len(entries) == compilations > 1
    assert run_with(folder) == (result, 0, 0)

    entries[0].write_bytes(entries[0].read_bytes()[:100])
    assert run_with(folder) == (result, 1, 0)
    assert cache.read(entries[0].stem) is not None


def test_a_folder_that_cannot_be_written_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    _, compilations, warnings = run_with(tmp_path / "file" / "kernels")
    assert compilations > 1 and warnings == 1


def test_the_warning_gives_the_remedy(folder):
    folder.touch()
    with pytest.warns(RuntimeWarning, match="Set NUMTAPE_CACHE_DIR"):
        cache.write("key", b"code")
    assert cache.read("key") is None


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b + b"\0", lambda b: b[:-1] + b"?", lambda b: b[1:2] + b[:1] + b[2:]],
    ids=["emptied", "truncated", "extended", "altered_code", "altered_digest"],
)
def test_a_damaged_entry_is_a_miss(damage, folder):
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read("key") is None


def test_an_entry_under_another_name_is_a_miss(folder):
    cache.write("key", b"code")
    (entry,) = folder.iterdir()
    entry.rename(entry.with_stem("other"))
    assert cache.read("other") is None
