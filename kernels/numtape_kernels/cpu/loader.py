"""Turns LLVM IR into machine code in this process, through the disk cache."""

import ctypes
import functools
import itertools
from typing import Any

import llvmlite.binding as binding

from numtape_kernels import cache
from numtape_kernels.cpu.llvm import Module

_library_numbers = itertools.count()


def python_api(name: str, result: Any, *parameters: Any) -> Any:
    """A function of CPython's C API, with a prototype of its own instead of the one that all of ctypes shares."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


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


def _optimized(text: str, *, fully: bool) -> Any:
    module = binding.parse_assembly(text)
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
    text: str = _machine().emit_assembly(_optimized(str(module), fully=module.wants_optimizing))
    return text


class Code:
    """A module's machine code, which stays loaded for as long as this object lives."""

    def __init__(self, module: Module, *exports: str) -> None:
        text = str(module)
        key = cache.key_of(text, binding.get_process_triple(), *_processor(), str(binding.llvm_version_info))
        image = cache.read(key)
        if image is None:
            image = _machine().emit_object(_optimized(text, fully=module.wants_optimizing))
            cache.write(key, image)
        builder = binding.JITLibraryBuilder().add_object_img(image).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        self._library = builder.link(_linker(), f"numtape{next(_library_numbers)}")

    def address(self, name: str) -> int:
        address: int = self._library[name]
        return address

    def keep_forever(self) -> None:
        """Never unload this code, not even while the interpreter exits."""
        self._library.detach()
