"""The CPU that code is made for, and LLVM's compiler and linker for it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from tilewright.errors import Error
from tilewright.forks import hold_across_forks
from tilewright.processors import Processor, is_arm
from tilewright.runtime.native import operating_system
from tilewright.timing import timed

_WIDER_FEATURES = {"128": ("avx", "fma", "f16c", "amx"), "256": ("avx512", "avx10", "amx"), "512": ()}
_library_numbers = count()

# Any thread may be inside LLVM outside a compile: to free a kernel, or for another user of llvmlite.
hold_across_forks(llvm.ffi.lib._lock)


class Cpu(NamedTuple):
    triple: str
    name: str
    features: str
    """As LLVM spells them: `+avx2,-avx512f`."""

    @property
    def processor(self) -> Processor:
        return _processor(self)


@cache
def _processor(cpu: Cpu) -> Processor:
    return Processor.of(cpu.triple, {name[1:] for name in cpu.features.split(",") if name.startswith("+")})


def host_cpu() -> Cpu:
    """This machine's, less the vectors that are wider than `TILEWRIGHT_VECTOR_BITS`."""
    return _host_cpu(os.environ.get("TILEWRIGHT_VECTOR_BITS") or "512")


@cache
def _host_cpu(bits: str) -> Cpu:
    if bits not in _WIDER_FEATURES:
        raise Error(f"TILEWRIGHT_VECTOR_BITS must be 128, 256 or 512, not {bits!r}")
    triple = llvm.get_process_triple()
    if is_arm(triple):
        # The code is NEON's alone. A core's name would bring in SVE, which a virtual machine may have off.
        features = dict(operating_system.arm_features(), neon=True, sve=False, sme=False)
    else:
        features = llvm.get_host_cpu_features()
    features.update({name: False for name in features if name.startswith(_WIDER_FEATURES[bits])})
    # Those that are off come last, since one that is on may imply them, as VAES does AVX.
    names = sorted(("+" if is_on else "-") + name for name, is_on in features.items())
    return Cpu(triple, llvm.get_host_cpu_name(), ",".join(names))


def host_key() -> str:
    """Differs wherever the machine code for one kernel may."""
    return " ".join([llvmlite.__version__, *host_cpu()])


@cache
def _target_machine(cpu: Cpu) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(cpu.triple)
    return target.create_target_machine(cpu.name, cpu.features, opt=2, reloc="pic", codemodel="small")


@timed("LLVM")
def compile_object(text: str, cpu: Cpu) -> bytes:
    machine = _target_machine(cpu)
    with _optimized(text, machine) as module:
        return machine.emit_object(module)


def compile_assembly(text: str, cpu: Cpu) -> str:
    machine = _target_machine(cpu)
    with _optimized(text, machine) as module:
        return machine.emit_assembly(module)


@contextmanager
def _optimized(text: str, machine: Any) -> Iterator[Any]:
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.data_layout = str(machine.target_data)
        module.verify()
        # The printer has shared, hoisted and vectorised already.
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        with (
            llvm.create_pass_builder(machine, options) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            passes.add_sroa_pass()
            passes.add_dead_code_elimination_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        yield module


_linker = cache(operating_system.new_linker)


def link(objects: Iterable[bytes], *symbols: str) -> Any:
    """Load object files. The result gives each symbol's address, and unloads the code when dropped."""
    library = llvm.JITLibraryBuilder().add_current_process()
    for machine_code in objects:
        library.add_object_img(machine_code)
    for symbol in symbols:
        library.export_symbol(symbol)
    return library.link(_linker(), f"tilewright.{next(_library_numbers)}")
