"""`save` and `load`. Every later release must read these files, so a change to their meaning needs a new version."""

import json
import os
import re
import secrets
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.array.backward import tensor
from numtape.array.types import ArrayLike
from numtape.errors import StateError, message, unsupported
from numtape.ir import Array
from numtape.ops.pairs import complex_view, pairs_view

_VERSION = 2
#: The only key of the metadata. safetensors writes several in a random order, and equal states should be equal files.
_KEY = "numtape_format"
#: How its value starts, which tells a file whose key is damaged from a foreign one.
_START = re.compile(r'\{"version":\d+,"state":\{"dict":\[')
#: It comes last in that value, and covers all the text before it.
_CHECKSUM = ',"crc32":'


def save(state: Mapping[str, object], path: str | os.PathLike[str]) -> None:
    """Write a dict, such as a `state_dict()`, as a safetensors file.

    It may hold arrays, Tensors, numbers, strings and None, in further dicts, lists and tuples. An array's name in
    the file is its keys, joined by dots. The old file stays whole until the new one is complete.
    """
    from safetensors.numpy import save_file

    if not isinstance(state, Mapping):
        raise TypeError(message(f"save takes a dict, not {type(state).__name__}.", "Pass model.state_dict()."))
    arrays: dict[str, Array] = {}
    header = json.dumps({"version": _VERSION, "state": _encoded(state, (), arrays)}, separators=(",", ":"))
    description = _with_checksum(header.removesuffix("}"))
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


def _with_checksum(text: str) -> str:
    return f"{text}{_CHECKSUM}{zlib.crc32(text.encode())}}}"


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _encoded(value: Any, keys: tuple[str, ...], arrays: dict[str, Array]) -> object:
    """JSON for `value`. Its arrays go into `arrays`."""
    name = ".".join(keys)
    if isinstance(value, Tensor | np.generic) or type(value) in (np.ndarray, np.memmap):
        data = _stored(value, name)
        if name in arrays or name == "__metadata__":
            what = f"the name {name} is taken, so an array cannot be saved under it."
            raise ValueError(message(what, "Rename a key."))
        arrays[name] = data
        return {_kind_of_array(value): {"name": name, "complex": value.dtype.kind == "c", **_summary(data)}}
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return {"float": value.hex()}
    if type(value) in (list, tuple):
        return {type(value).__name__: [_encoded(x, (*keys, str(n)), arrays) for n, x in enumerate(value)]}
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return {"dict": [[key, _encoded(item, (*keys, key), arrays)] for key, item in value.items()]}
    kind = "dict with a key that is not a string" if isinstance(value, Mapping) else type(value).__name__
    what = f"save cannot write {name or 'the state'}, which is a {kind}."
    remedy = "Use arrays, numbers and strings, in dicts, lists and tuples. For a module, use its state_dict()."
    raise TypeError(message(what, remedy))


def _kind_of_array(value: object) -> str:
    if isinstance(value, Tensor):
        return "tensor"
    return "scalar" if isinstance(value, np.generic) else "array"


def _summary(data: Array) -> dict[str, Any]:
    """safetensors' own header has no checksum, so what it says of an array is repeated under one."""
    return {"dtype": data.dtype.name, "shape": list(data.shape), "crc32": zlib.crc32(data)}


def _stored(value: ArrayLike, name: str) -> Array:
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
            header = _header(file.metadata() or {}, path)
            arrays = {name: _read(file, name) for name in sorted(file.keys())}
        return arrays if header is None else dict(_decoded(header["state"], arrays))
    except StateError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise StateError(message(f"{path} is cut short, damaged, or not a safetensors file: {error}")) from None


def _header(metadata: dict[str, str], path: str | os.PathLike[str]) -> dict[str, Any] | None:
    """What `save` wrote into the metadata, once it is checked. None for a foreign file."""
    if _KEY not in metadata:
        if any(map(_START.match, metadata.values())):
            raise ValueError(f"its metadata has lost the key {_KEY}")
        return None
    description = metadata[_KEY]
    header: dict[str, Any] = json.loads(description)
    if header["version"] > _VERSION:
        what = f"{path} has format version {header['version']}, and this release reads up to {_VERSION}."
        raise StateError(message(what, "Load it with a later release."))
    predates_checksum = header["version"] == 1 and list(header) == ["version", "state"]
    if not predates_checksum and description != _with_checksum(description.rpartition(_CHECKSUM)[0]):
        raise ValueError("its metadata does not match its checksum")
    return header


def _read(file: Any, name: str) -> Array:
    dtype = file.get_slice(name).get_dtype()
    if dtype.startswith(("BF", "F8", "F6_", "F4")):
        raise unsupported(f"the dtype {dtype}, which {name} has", "Convert it to float32 before it is saved.")
    return file.get_tensor(name)


def _decoded(entry: object, arrays: dict[str, Array]) -> Any:
    if not isinstance(entry, dict):
        return entry
    ((kind, content),) = entry.items()
    match kind:
        case "float":
            return float.fromhex(content)
        case "list":
            return [_decoded(item, arrays) for item in content]
        case "tuple":
            return tuple(_decoded(item, arrays) for item in content)
        case "dict":
            return {key: _decoded(item, arrays) for key, item in content}
    data = arrays[content["name"]]
    for aspect, found in _summary(data).items():
        is_recorded = aspect == "crc32" or aspect in content  # version 1 has no dtype and no shape
        if is_recorded and found != content[aspect]:
            raise ValueError(f"the {aspect} of {content['name']} is {found}, but was saved as {content[aspect]}")
    data = complex_view(data) if content["complex"] else data
    if kind == "tensor":
        return tensor(data)
    return data[()] if kind == "scalar" else data
