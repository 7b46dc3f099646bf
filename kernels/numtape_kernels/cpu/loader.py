"""Turns LLVM IR into machine code in this process, through the disk cache."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

import llvmlite.binding as binding

from numtape_kernels import cache
from numtape_kernels.cpu.llvm import Module
from numtape_kernels.library.symbols import fortran_symbols
from numtape_kernels.python_api import python_api

_library_numbers = itertools.count()


@functools.cache
def _processor() -> tuple[str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return binding.get_host_cpu_name(), features


@functools.cache
def vector_bytes() -> int:
    """The width of this processor's vector registers."""
    features = _processor()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


@functools.cache
def _machine() -> Any:
    name, features = _processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(name, features, opt=2, reloc="pic", codemodel="small")


@functools.cache
def _linker() -> Any:
    _processor()
    linker = binding.create_lljit_compiler(use_jit_link=True)
    python_api("Py_IncRef", None, ctypes.py_object)(linker)  # freeing it at exit would unload running code
    return linker


def _optimized(module: Any, *, fully: bool) -> Any:
    module.triple = _machine().triple
    module.data_layout = str(_machine().target_data)
    module.verify()
    if fully:
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        builder = binding.create_pass_builder(_machine(), options)
        builder.getModulePassManager().run(module, builder)
        return module
    # The code arrives vectorized, with its invariants hoisted, so a few clean-ups are enough.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, binding.create_pass_builder(_machine(), binding.create_pipeline_tuning_options()))
    return module


def assembly(module: Module) -> str:
    text: str = _machine().emit_assembly(_optimized(binding.parse_assembly(str(module)), fully=module.wants_optimizing))
    return text


class Code:
    """Machine code, which stays loaded for as long as this object lives."""

    def __init__(self, image: bytes, exports: Iterable[str]) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(image).add_current_process()
        for name, address in fortran_symbols(image).items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        self._library = builder.link(_linker(), f"numtape{next(_library_numbers)}")

    @classmethod
    def of(cls, module: Module, *exports: str) -> Self:
        text = str(module)
        return cls.cached(text, lambda: binding.parse_assembly(text), exports, optimize=module.wants_optimizing)

    @classmethod
    def cached(cls, source: str, parse: Callable[[], Any], exports: Iterable[str], *, optimize: bool) -> Self:
        """`source` determines the module that `parse` gives, which is called only if the cache lacks its code."""
        key = cache.key_of(source, binding.get_process_triple(), *_processor(), str(binding.llvm_version_info))
        image = cache.read(key)
        if image is None:
            image = _machine().emit_object(_optimized(parse(), fully=optimize))
            cache.write(key, image)
        return cls(image, exports)

    def address(self, name: str) -> int:
        address: int = self._library[name]
        return address

    def keep_forever(self) -> None:
        """Never unload this code, not even while the interpreter exits."""
        self._library.detach()
