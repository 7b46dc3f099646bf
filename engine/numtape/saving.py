"""`save` and `load`. Every later release must read these files, so a change to their meaning needs a new version."""

import json
import os
import secrets
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.array.backward import tensor
from numtape.errors import StateError, message, unsupported
from numtape.ir import Array
from numtape.ops.pairs import complex_view, pairs_view

_VERSION = 1
#: The only key of the metadata. safetensors writes several in a random order, and equal states should be equal files.
_KEY = "numtape_format"


def save(state: Any, path: str | os.PathLike[str]) -> None:
    """Write a dict, such as a `state_dict()`, as a safetensors file.

    It may hold arrays, Tensors, numbers, strings and None, in further dicts, lists and tuples. An array's name in
    the file is its keys, joined by dots. The old file stays whole until the new one is complete.
    """
    from safetensors.numpy import save_file

    if not isinstance(state, Mapping):
        raise TypeError(message(f"save takes a dict, not {type(state).__name__}.", "Pass model.state_dict()."))
    arrays: dict[str, Array] = {}
    description = json.dumps({"version": _VERSION, "state": _encoded(state, (), arrays)}, separators=(",", ":"))
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(8)}.partial")
    partial.touch(exist_ok=False)
    try:
        mode = (target if target.exists() else partial).stat().st_mode
        save_file(arrays, partial, {_KEY: description})
        _flush(partial)
        partial.chmod(mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _encoded(value: Any, keys: tuple[str, ...], arrays: dict[str, Array]) -> Any:
    """JSON for `value`. Its arrays go into `arrays`."""
    name = ".".join(keys)
    if isinstance(value, Tensor | np.generic) or type(value) in (np.ndarray, np.memmap):
        data = _stored(value, name)
        if name in arrays or name == "__metadata__":
            raise ValueError(
                message(f"the name {name} is taken, so an array cannot be saved under it.", "Rename a key.")
            )
        arrays[name] = data
        kind = "tensor" if isinstance(value, Tensor) else "scalar" if isinstance(value, np.generic) else "array"
        return {kind: {"name": name, "complex": value.dtype.kind == "c", "crc32": zlib.crc32(data)}}
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return {"float": value.hex()}
    if type(value) in (list, tuple):
        return {type(value).__name__: [_encoded(x, (*keys, str(n)), arrays) for n, x in enumerate(value)]}
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return {"dict": [[key, _encoded(item, (*keys, key), arrays)] for key, item in value.items()]}
    kind = "dict with a key that is not a string" if isinstance(value, Mapping) else type(value).__name__
    raise TypeError(
        message(
            f"save cannot write {name or 'the state'}, which is a {kind}.",
            "Use arrays, numbers and strings, in dicts, lists and tuples. For a module, use its state_dict().",
        )
    )


def _stored(value: Any, name: str) -> Array:
    """Little-endian and in C order, with a complex number as its two parts."""
    data = np.asarray(value.numpy() if isinstance(value, Tensor) else value)
    if data.dtype.kind not in "biufc" or data.real.itemsize > 8:
        raise TypeError(message(f"save cannot write {name}, whose dtype is {data.dtype}."))
    data = np.asarray(data, data.dtype.newbyteorder("<"), order="C")
    return pairs_view(data) if data.dtype.kind == "c" else data


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What `save` wrote, with its Tensors on the CPU. Any other safetensors file gives a dict of arrays.

    A file that is cut short or damaged raises `StateError`. Loading runs no code from the file.
    """
    from safetensors import SafetensorError, safe_open

    with open(path, "rb"):  # for Python's own errors, which name the file
        pass
    try:
        with safe_open(path, "numpy") as file:
            description = (file.metadata() or {}).get(_KEY)
            arrays = {name: _read(file, name) for name in sorted(file.keys())}
        if description is None:
            return arrays
        header = json.loads(description)
        if header["version"] > _VERSION:
            raise StateError(
                message(
                    f"{path} has format version {header['version']}, and this release reads up to {_VERSION}.",
                    "Load it with a later release.",
                )
            )
        return dict(_decoded(header["state"], arrays))
    except StateError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise StateError(message(f"{path} is cut short, damaged, or not a safetensors file: {error}")) from None


def _read(file: Any, name: str) -> Array:
    dtype = file.get_slice(name).get_dtype()
    if dtype.startswith(("BF", "F8", "F6_", "F4")):
        raise unsupported(f"the dtype {dtype}, which {name} has", "Convert it to float32 before it is saved.")
    return file.get_tensor(name)


def _decoded(entry: Any, arrays: dict[str, Array]) -> Any:
    if not isinstance(entry, dict):
        return entry
    ((kind, content),) = entry.items()
    match kind:
        case "float":
            return float.fromhex(content)
        case "list" | "tuple":
            return (list if kind == "list" else tuple)(_decoded(item, arrays) for item in content)
        case "dict":
            return {key: _decoded(item, arrays) for key, item in content}
    data = arrays[content["name"]]
    if zlib.crc32(data) != content["crc32"]:
        raise ValueError(f"the bytes of {content['name']} do not match their checksum")
    data = complex_view(data) if content["complex"] else data
    return tensor(data) if kind == "tensor" else data[()] if kind == "scalar" else data
