"""The disk cache: one file for each kernel, named by a hash of all that determines its code.

An entry is written whole or not at all, and starts with a digest of its name and contents. So
processes need no lock, and a damaged or misplaced entry is a miss.

Each writer also appends to a tally, one byte for each block that its entry takes. The tally's
length thus says when the folder is full, and only then does anyone have to list it.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import stat
import tempfile
import warnings
from pathlib import Path

import platformdirs

from numtape_kernels import resource_limits

_DEFAULT_CAP = 256 * 2**20
_BLOCK_BYTES = 4096
_ENTRY, _DRAFT, _TALLY = ".kernel", ".kernel-draft", "kernels.tally"
_DIGEST_BYTES = hashlib.sha256().digest_size
_unwritable: dict[Path, None] = {}


def folder() -> Path:
    return Path(os.environ.get("NUMTAPE_CACHE_DIR") or platformdirs.user_cache_dir("numtape"))


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join([*_releases(), *parts]).encode()).hexdigest()[:40]


def read(key: str) -> bytes | None:
    try:
        with open(folder() / f"{key}{_ENTRY}", "rb") as file:
            entry = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    code = entry[_DIGEST_BYTES:]
    return code if entry[:_DIGEST_BYTES] == _digest(key, code) else None


def write(key: str, code: bytes) -> None:
    """Save an entry if that is possible. A folder that cannot be written costs one warning."""
    where, entry = folder(), _digest(key, code) + code
    cap = resource_limits.bytes_set_by("NUMTAPE_CACHE_MB")
    most = (_DEFAULT_CAP if cap is None else cap) // _BLOCK_BYTES
    if where in _unwritable or _blocks(len(entry)) > most:
        return
    try:
        where.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # another process has just cleared the folder
            _publish(where / f"{key}{_ENTRY}", entry)
            _count(where, _blocks(len(entry)), most)
    except OSError as error:
        _unwritable[where] = None
        warnings.warn(
            f"numtape cannot save compiled kernels in {where} ({error.strerror}), so each new process "
            "will compile them again. Set NUMTAPE_CACHE_DIR to a folder that can be written.",
            RuntimeWarning,
            stacklevel=1,
        )


def clear_cache() -> None:
    """Delete the compiled kernels on disk, and no other file. Functions that are compiled already keep working."""
    where = folder()
    if where.is_dir():
        _trim(where, 0)
        (where / _TALLY).unlink(missing_ok=True)
    _unwritable.pop(where, None)  # it may have been full


@functools.cache
def _releases() -> list[str]:
    releases = []
    for package in ("numtape", "numba", "llvmlite"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            releases.append(f"{package} {importlib.metadata.version(package)}")
    return releases


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    """An entry is machine code, and anyone can compute a digest. So no other user may have had a hand in it."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES)


def _publish(path: Path, entry: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(suffix=_DRAFT, dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(entry)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _count(where: Path, blocks: int, most: int) -> None:
    """Add a new entry to the tally, and make room if that is over the cap. An empty tally says nothing."""
    descriptor = os.open(where / _TALLY, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    with open(descriptor, "ab", buffering=0) as tally:
        tally.write(bytes(blocks))
        if not blocks < tally.tell() <= most:
            tally.truncate(0)
            tally.write(bytes(_trim(where, most * 3 // 4)))


def _trim(where: Path, most: int) -> int:
    """Delete the entries that were used longest ago, and any drafts as old, until `most` blocks or fewer are left."""
    files = []
    for path in [*where.glob(f"*{_ENTRY}"), *where.glob(f"*{_DRAFT}")]:
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            files.append((max(status.st_atime, status.st_mtime), path, max(_blocks(status.st_size), 1)))
    total = sum(blocks for _, _, blocks in files)
    for _, path, blocks in sorted(files):
        if total > most:
            path.unlink(missing_ok=True)
            total -= blocks
    return total
