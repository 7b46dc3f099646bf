"""The floating-point errors that `np.errstate` or `np.seterr` has turned into exceptions or calls."""

from collections.abc import Callable

import numpy as np

#: Gives another object whenever the settings have changed, in a twentieth of the time of `np.geterr`.
error_settings: Callable[[], object] = np._core.umath._extobj_contextvar.get  # type: ignore[attr-defined]

_latest: tuple[object, tuple[str, ...]] = (None, ())


def traps() -> tuple[str, ...]:
    """Some of "divide", "over", "under" and "invalid"."""
    global _latest
    settings, kinds = _latest
    if settings is not error_settings():
        kinds = tuple(kind for kind, action in np.geterr().items() if action not in ("ignore", "warn"))
        _latest = error_settings(), kinds
    return kinds
