"""The disk cache: one file for each kernel, named by a hash of all that determines its code.

An entry is written whole or not at all, and starts with a digest of its name and contents. So
processes need no lock, and a damaged or misplaced entry is a miss.
"""

import contextlib
import hashlib
import os
import tempfile
import warnings
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size
_unwritable: dict[Path, None] = {}


def folder() -> Path:
    return Path(os.environ.get("NUMTAPE_CACHE_DIR") or platformdirs.user_cache_dir("numtape"))


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:40]


def read(key: str) -> bytes | None:
    try:
        entry = (folder() / f"{key}.kernel").read_bytes()
    except OSError:
        return None
    code = entry[_DIGEST_BYTES:]
    return code if entry[:_DIGEST_BYTES] == _digest(key, code) else None


def write(key: str, code: bytes) -> None:
    """Save an entry if that is possible. A folder that cannot be written costs one warning."""
    where = folder()
    if where in _unwritable:
        return
    draft = None
    try:
        where.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(suffix=".draft", dir=where)
        with open(descriptor, "wb") as file:
            file.write(_digest(key, code) + code)
        os.replace(draft, where / f"{key}.kernel")
    except OSError as error:
        _unwritable[where] = None
        if draft is not None:
            with contextlib.suppress(OSError):
                os.unlink(draft)
        warnings.warn(
            f"numtape cannot save compiled kernels in {where} ({error.strerror}), so each new process "
            "will compile them again. Set NUMTAPE_CACHE_DIR to a folder that can be written.",
            RuntimeWarning,
            stacklevel=1,
        )


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
