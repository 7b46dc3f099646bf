"""Compiles a program for a device, and runs it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from numtape_kernels.arena import place
from numtape_kernels.cuda import product
from numtape_kernels.cuda.device import ALIGNMENT, Device, Memory, Strided
from numtape_kernels.cuda.geometry import Geometry
from numtape_kernels.cuda.prepare import prepare
from numtape_kernels.cuda.product import Gemm
from numtape_kernels.cuda.schedule import schedule
from numtape_kernels.cuda.source import STATUS, Launch, Setting
from numtape_kernels.fuse import fuse
from numtape_kernels.nest import Buffer
from numtape_kernels.program import Block, HostCall, Program, Repeat, blocks
from numtape_kernels.scalar import Failure


class Plan:
    """The steps of a program, and the places of its temporaries. Making one needs no device."""

    def __init__(
        self, program: Program, geometry: Geometry, *, generic: bool = False, by_value: Sequence[Buffer] = ()
    ) -> None:
        external = dict.fromkeys([STATUS, *program.inputs, *program.outputs, *program.constants])
        items = prepare(fuse(program), geometry, external)
        counters = [block.counter for block in blocks(items) if isinstance(block, Repeat)]
        self.setting = Setting(geometry, generic, external, dict.fromkeys([*by_value, *counters]))
        self.steps = schedule(items, self.setting)
        timeline = ([buffer for buffer in moment if buffer not in external] for moment in _timeline(self.steps))
        self.offsets, self.workspace_bytes = place(timeline, ALIGNMENT)
        self.has_checks = any(STATUS in step.lasting for step in blocks(self.steps))


def _timeline(steps: Iterable[Block[Any]]) -> Iterator[Sequence[Buffer]]:
    for step in steps:
        yield step.lasting
        if step.body:
            yield from (*_timeline(step.body), step.lasting)


class Executable:
    """The scalar inputs that are passed `by_value` stay on the host. `generic` is as on the CPU."""

    def __init__(
        self, program: Program, device: Device, *, generic: bool = False, by_value: Sequence[Buffer] = ()
    ) -> None:
        self.device = device
        self.plan = Plan(program, device.geometry, generic=generic, by_value=by_value)
        self._given = program.inputs + program.outputs
        self._constants = {buffer: (device.upload(data), 0) for buffer, data in program.constants.items()}
        #: For each step that is a kernel, how it is launched.
        self.launches: dict[Block[Any], tuple[Launch, Callable[..., None]]] = {}
        with device.current():
            for step in blocks(self.plan.steps):
                needs_kernel = isinstance(step, Gemm) and not (step.fits_blas and device.cublas)
                launch = product.tiled(step, self.plan.setting) if isinstance(step, Gemm) and needs_kernel else step
                if isinstance(launch, Launch):
                    self.launches[step] = launch, device.launcher(launch.kernel, launch.blocks, launch.threads)

    def run(self, *arrays: Any) -> int:
        """Run on the inputs followed by the outputs, and return the flags of any `Failure`.

        Each is `Strided` as its buffer is, or a NumPy scalar. The host waits only where it needs a result: for
        the status of a program with checks, for a heavy loop's count and test, and for a host call's operands.
        It also waits before it hands shared memory back.
        """
        run = _Run(self, self._constants)
        for buffer, array in zip(self._given, arrays, strict=True):
            if isinstance(array, Strided):
                run.homes[buffer] = array.memory, array.offset
            else:
                run.values[buffer] = array.item()
        with self.device.current():
            failures = run.steps(self.plan.steps) or run.status()
            if any(memory.is_shared for memory, _ in run.homes.values()):
                self.device.synchronize()
        return failures


class _Run:
    def __init__(self, executable: Executable, constants: dict[Buffer, tuple[Memory, int]]) -> None:
        self._device, self._plan, self._launches = executable.device, executable.plan, executable.launches
        self._workspace = self._device.allocate(self._plan.workspace_bytes)
        self.homes = dict(constants)
        self.values: dict[Buffer, Any] = {}
        if self._plan.has_checks:
            self.homes[STATUS] = self._device.upload(np.zeros((), STATUS.dtype)), 0

    def steps(self, steps: Iterable[Block[Any]]) -> int:
        """Up to the first failure that the host sees."""
        for step in steps:
            if step in self._launches:
                launch, launcher = self._launches[step]
                launcher(*[self._argument(kind, of) for kind, of in launch.arguments])
            elif isinstance(step, Gemm):
                assert self._device.cublas is not None
                self._device.cublas.multiply(step, *(self._array(buffer).address for buffer in step.lasting))
            elif failures := self.status() or (self._loop(step) if isinstance(step, Repeat) else self._call(step)):
                return failures
        return 0

    def status(self) -> int:
        return int(self._fetch(STATUS)) if self._plan.has_checks else 0

    def _loop(self, loop: Repeat[Any]) -> int:
        for counter in range(self._fetch(loop.trips)):
            self.values[loop.counter] = counter
            if failures := self.steps(loop.body) or (0 if loop.go_on is None else self.status()):
                return failures
            if loop.go_on is not None and not self._fetch(loop.go_on):
                break
        return 0

    def _call(self, call: Block[Any]) -> int:
        assert isinstance(call, HostCall)
        *shapes, shape = call.shapes(self._fetch)
        if 0 in shape:
            return 0
        operands, result = list(map(self._fetch, call.operands, shapes)), self._array(call.result)._replace(shape=shape)
        data = np.empty(
            1 + sum((n - 1) * stride for n, stride in zip(shape, result.strides, strict=True)), result.dtype
        )
        strides = [stride * data.itemsize for stride in result.strides]
        try:
            with np.errstate(all="ignore"):
                np.ndarray(result.shape, data.dtype, data, 0, strides)[...] = call.function(*operands)
        except (IndexError, ValueError):
            return Failure.INVALID
        result.memory.write(result.offset, data)
        return 0

    def _argument(self, kind: str, of: Any) -> Any:
        if kind == "number":
            return of
        if kind == "value":
            return self.values[of]
        memory, offset = self._home(of)
        return offset if kind == "offset" else memory.flat(of.dtype)

    def _home(self, buffer: Buffer) -> tuple[Memory, int]:
        return self.homes.get(buffer) or (self._workspace, self._plan.offsets[buffer] // buffer.dtype.itemsize)

    def _array(self, buffer: Buffer) -> Strided:
        assert buffer.strides is not None
        return Strided(*self._home(buffer), buffer.dtype, buffer.shape, buffer.strides)

    def _fetch(self, buffer: Buffer, shape: tuple[int, ...] | None = None) -> Any:
        if buffer in self.values:
            return np.full(buffer.shape, self.values[buffer], buffer.dtype)
        return self._array(buffer)._replace(shape=shape or buffer.shape).download()
