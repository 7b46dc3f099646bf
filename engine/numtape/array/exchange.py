"""A Tensor's place, and its memory as other libraries see it."""

from typing import Any

from numtape.array.base import TensorBase
from numtape.array.dispatch import FUNCTIONS
from numtape.array.escape import exported, guarded
from numtape.errors import message
from numtape.runtime.devices import CPU, DLPACK_CPU, DLPACK_CUDA, DeviceArray
from numtape.tape.cell import FOREIGN
from numtape.tape.placement import location
from numtape.tape.storage import settle


class Exchange(TensorBase):
    __slots__ = ()

    @property
    def device(self) -> str:
        """Where the data is: "cpu" or "cuda:N"."""
        return location(self._storage)

    def to(self, device: str) -> Any:
        """This Tensor if it is on "cpu", "cuda" or "cuda:N" already, or else a copy that passes gradients back."""
        return FUNCTIONS["to"](self, device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device == CPU:
            raise AttributeError("only a Tensor on a GPU has a __cuda_array_interface__")
        if self._selection is not None and self._selection.picks:
            raise BufferError(message("this Tensor's elements are picked by an index.", "Share its .copy()."))
        return self._shared("__cuda_array_interface__").cuda_array_interface()

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        action = "Export through DLPack"
        if self.device != CPU and dl_device in (None, self.__dlpack_device__()):
            # No stream needs to wait: our work is finished before the memory is handed over.
            data = guarded(self, action, "implicit").copy() if copy else self._shared(action)
            return data.dlpack(max_version=max_version)
        if self.device != CPU and (copy is False or dl_device != (DLPACK_CPU, 0)):
            raise BufferError(message(f"DLPack cannot lend a Tensor on {self.device} to another device.", "Use .to()."))
        if copy is None and (max_version is None or max_version[0] < 1):
            copy = True  # before version 1, DLPack cannot mark memory as read-only
        data = exported(self, action)
        return data.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CPU, 0) if self.device == CPU else (DLPACK_CUDA, int(self.device.partition(":")[2]))

    def _shared(self, action: str) -> DeviceArray:
        storage = self._storage
        if storage.epoch is not None and storage.epoch is not FOREIGN:
            settle(storage)  # or the first write could move the data away
        data: DeviceArray = guarded(self, action, "implicit")
        storage.export = lambda: True  # when the other library lets go cannot be told
        return data
