"""The disk cache saves compilations, and never costs a result."""

import errno
import importlib.metadata
import os
import stat

import numpy as np
import pytest

import numtape as nt
from numtape_kernels import cache
from numtape_kernels.cpu import loader, table
from tests.support.fresh_process import run_python

#: Prints a result, how many modules it compiled, and how many warnings it gave.
COUNTING = """
    import warnings, numpy as np, numtape as nt
    from numtape_kernels.cpu import loader

    compiled, optimized = [], loader._optimized
    loader._optimized = lambda text, **how: compiled.append(text) or optimized(text, **how)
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
    entries = sorted(folder.glob("*.kernel"))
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
    (entry,) = folder.glob("*.kernel")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read("key") is None


def test_an_entry_under_another_name_is_a_miss(folder):
    cache.write("key", b"code")
    (entry,) = folder.glob("*.kernel")
    entry.rename(entry.with_stem("other"))
    assert cache.read("other") is None


def entries(folder):
    return sorted(entry.stem for entry in folder.glob("*.kernel"))


@pytest.mark.parametrize("change", ["numtape", "numba", "llvmlite", "llvm", "processor", "features"])
def test_an_entry_from_another_processor_or_release_is_a_miss(change, folder, monkeypatch):
    for _ in range(2):
        loader.Code.of(table.kernel_module(), "kernel")
    assert len(entries(folder)) == 1
    (name, features), version = loader._processor(), importlib.metadata.version
    monkeypatch.setattr(cache, "_releases", cache._releases.__wrapped__)
    monkeypatch.setattr(importlib.metadata, "version", lambda package: "99" if package == change else version(package))
    if change == "llvm":
        monkeypatch.setattr(loader.binding, "llvm_version_info", (99, 0, 0))
    processor = {"processor": ("another", features), "features": (name, features + ",+more")}
    monkeypatch.setattr(loader, "_processor", lambda: processor.get(change, (name, features)))
    loader.Code.of(table.kernel_module(), "kernel")
    assert len(entries(folder)) == 2


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES], ids=errno.errorcode.get)
def test_a_full_or_read_only_folder_warns_once_and_still_serves_what_it_has(code, folder, monkeypatch):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    cache.write("old", b"code")
    monkeypatch.setattr(os, "replace", fail)
    with pytest.warns(RuntimeWarning, match=os.strerror(code)) as warnings:
        cache.write("new", b"code")
        cache.write("newer", b"code")
    assert len(warnings) == 1
    assert cache.read("old") == b"code"
    assert sorted(file.name for file in folder.iterdir()) == ["kernels.tally", "old.kernel"]


def test_the_folder_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        cache.write("key", b"code")
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]


def test_an_entry_that_another_user_could_have_written_is_a_miss(folder, monkeypatch):
    cache.write("key", b"code")
    (folder / "key.kernel").chmod(0o620)
    assert cache.read("key") is None
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    if os.geteuid() == 0:
        os.chown(folder / "key.kernel", 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert cache.read("key") is None


def test_the_cap_holds_and_spares_what_was_used_last(folder, monkeypatch):
    monkeypatch.setenv("NUMTAPE_CACHE_MB", "1")
    for number in range(100):
        cache.write(f"{number:02}", bytes(50_000))
        os.utime(folder / f"{number:02}.kernel", (number, number))
        os.utime(folder / "00.kernel", (number + 1, 0))
        assert sum(file.stat().st_size for file in folder.iterdir()) <= 2**20
    favourite, *others = entries(folder)
    assert favourite == "00" and len(others) >= 12
    assert others == [str(number) for number in range(100 - len(others), 100)]


def test_a_folder_without_a_tally_is_measured(folder, monkeypatch):
    for number in range(5):
        cache.write(str(number), bytes(500_000))
    (folder / "kernels.tally").unlink()
    monkeypatch.setenv("NUMTAPE_CACHE_MB", "1")
    cache.write("small", b"code")
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 2**20


def test_a_cap_of_zero_writes_nothing(folder, monkeypatch):
    monkeypatch.setenv("NUMTAPE_CACHE_MB", "0")
    cache.write("key", b"code")
    assert not folder.exists()


def test_a_bad_cap_is_named(folder, monkeypatch):
    monkeypatch.setenv("NUMTAPE_CACHE_MB", "1GB")
    with pytest.raises(ValueError, match="NUMTAPE_CACHE_MB is '1GB'"):
        cache.write("key", b"code")


def test_clearing_deletes_only_the_caches_own_files(folder):
    nt.clear_cache()
    f = nt.jit(lambda x: np.cbrt(x) - np.cosh(x))
    before = f(np.ones(13))
    assert entries(folder)
    (folder / "notes.txt").touch()
    (folder / "left.kernel-draft").touch()
    nt.clear_cache()
    assert [file.name for file in folder.iterdir()] == ["notes.txt"]
    np.testing.assert_array_equal(f(np.ones(13)), before)
