"""Building our linalg output with upstream MLIR and LLVM, and launching it like any other kernel."""

import ctypes
import faulthandler
import mmap
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
from math import prod
from pathlib import Path

import numpy as np
import pytest

import tilewright
from tilewright.dtypes import DTYPES
from tilewright.errors import KernelError
from tilewright.runtime import arrays
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.kernel import Kernel

PIPELINE = """
--convert-elementwise-to-linalg --convert-tensor-to-linalg --empty-tensor-to-alloc-tensor
--one-shot-bufferize=allow-return-allocs-from-loops --convert-bufferization-to-memref
--convert-linalg-to-loops --math-expand-ops=ops=rsqrt --memref-expand
--expand-strided-metadata --lower-affine --convert-vector-to-scf --convert-scf-to-cf --convert-to-llvm
--convert-math-to-libm --convert-to-llvm --reconcile-unrealized-casts
""".split()  # noqa: SIM905

_AFTER_BUFFERIZATION = PIPELINE.index("--convert-bufferization-to-memref")
# Upstream's default options, which want loops to update their tiles in place, and then deallocation.
STRICT_PIPELINE = ["--one-shot-bufferize", "--buffer-deallocation-pipeline", *PIPELINE[_AFTER_BUFFERIZATION:]]
_FROM_VECTORS = PIPELINE.index("--convert-scf-to-cf")
_VECTORS_TO_LLVM = [
    *PIPELINE[:_AFTER_BUFFERIZATION],
    "--lower-vector-multi-reduction",
    *PIPELINE[_AFTER_BUFFERIZATION:_FROM_VECTORS],
    "--lower-affine",
    "--convert-vector-to-llvm",
    *PIPELINE[_FROM_VECTORS:],
]


def scheduled(schedule):
    """A pipeline that applies the transform-dialect schedule in a file, and builds its vectors."""
    library = f"--transform-preload-library=transform-library-paths={schedule}"
    return [library, "--transform-interpreter", *_VECTORS_TO_LLVM]


VECTOR_PIPELINE = [
    "--linalg-generalize-named-ops",
    "--linalg-fuse-elementwise-ops",
    *scheduled(Path(__file__).with_name("tile_and_vectorize.mlir")),
]

_TOOLS = ("mlir-opt-22", "mlir-translate-22", "llc-22", "cc")
_LLVM_TYPES = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}
_SECONDS = 120

needs_upstream = pytest.mark.skipif(not all(map(shutil.which, _TOOLS)), reason=f"needs {', '.join(_TOOLS)}")


class BuildError(Exception):
    """Upstream's tools refused our output."""


def tool(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=5 * _SECONDS)
    if done.returncode:
        raise BuildError(f"{command[0]}: {done.stderr[:2000]}")
    return done.stdout


def _flat_types(signature):
    """The dtype of each value of a launch, with `None` for a pointer."""
    for parameter in signature.parameters:
        yield parameter.dtype if parameter.kind == "scalar" else None
        if parameter.kind == "descriptor":
            yield from ["i64"] * (2 * parameter.rank) + ["i1"]


def _entry_point(name, dtypes):
    """LLVM IR that calls the kernel on a table. Each row of three words is a scalar or a descriptor."""
    lines, arguments = [], []
    for at, dtype in enumerate(dtypes):
        lines.append(f"%slot{at} = getelementptr [3 x i64], ptr %table, i64 {at}")
        if dtype is None:
            arguments += ["i64 0", f"ptr %slot{at}"]
        else:
            type = _LLVM_TYPES.get(dtype, "i8" if dtype.startswith("f8") else dtype)
            lines.append(f"%value{at} = load {type}, ptr %slot{at}")
            arguments.append(f"{type} %value{at}")
    call = f'call void @"{name}"({", ".join(arguments)})'
    return "\n".join(["define void @enter.kernel(ptr %table) {", *lines, call, "ret void", "}", ""])


def _build(text, name, dtypes, pipeline):
    lowered = tool("mlir-translate-22", "--mlir-to-llvmir", text=tool("mlir-opt-22", *pipeline, text=text))
    libraries = Path(shutil.which("mlir-opt-22")).resolve().parents[1] / "lib"
    runtime = [next(libraries.glob(f"libmlir_{part}_utils.so*")) for part in ("c_runner", "float16")]
    with tempfile.TemporaryDirectory() as folder:
        code, library = Path(folder, "kernel.o"), Path(folder, "kernel.so")
        source = lowered + _entry_point(name, dtypes)
        tool("llc-22", "-O1", "-relocation-model=pic", "-filetype=obj", "-o", code, text=source)
        options = ["-shared", "-Wl,-Bsymbolic", "-Wl,-z,defs", f"-Wl,-rpath,{libraries}"]
        tool("cc", *options, code, *runtime, "-lm", "-o", library)
        return ctypes.CDLL(str(library))["enter.kernel"]


def _in_child_process(work, buffers):
    """A failed assertion aborts, and nothing frees the tiles, so each launch gets a process of its own."""
    copies = [np.frombuffer(mmap.mmap(-1, buffer.size), np.uint8) for buffer in buffers]
    if (child := os.fork()) == 0:
        status = 1
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_SECONDS)
            libc = ctypes.CDLL(None)
            libc.setbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None)
            work()
            for copy, buffer in zip(copies, buffers):
                copy[:] = buffer
            status = 0
        finally:
            os._exit(status)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise KernelError(f"the launch ended with {signal.Signals(-status).name if status < 0 else status}")
    for copy, buffer in zip(copies, buffers):
        if not np.array_equal(copy, buffer):
            buffer[:] = copy


def load_linalg(text, signature, pipeline=PIPELINE):
    """The kernel in the linalg output `text`, which was compiled from a function with `signature`."""
    dtypes = [*_flat_types(signature), *["i32"] * 6]
    enter = _build(text, signature.name, dtypes, pipeline)
    tag = re.search(r"auto_blockify_size = (\d+)", text)

    def engine(grid, arguments, progress):
        table = np.zeros((len(dtypes), 3), np.uint64)
        for row, dtype, value in zip(table, dtypes, [*arguments.values, *grid]):
            if dtype is None:
                row[:2] = value
            else:
                row.view(DTYPES[dtype])[0] = value

        def work():
            for program in range(0, prod(grid), int(tag[1]) if tag else 1):
                table[-3:, 0] = np.unravel_index(program, grid)
                enter(ctypes.c_void_p(table.ctypes.data))

        storages = arrays.merge_overlaps(map(arrays.storage_of, arguments.arrays.values()))
        _in_child_process(work, [arrays.bytes_at(storage) for storage in storages if storage])

    return Kernel(signature, engine)


def load_upstream(source, *, blockify=1, pipeline=PIPELINE):
    """Like `tilewright.load`, with upstream MLIR as the engine."""
    text = tilewright.compile(source, to="linalg", blockify=blockify)
    return load_linalg(text, signature_of(tilewright.parse(source)), pipeline)


def structure_of(bufferized):
    """Counts in what `mlir-opt` has printed. A scalar loop is one whose own body accesses single elements."""
    scalar_loops = set()
    enclosing = []
    for number, line in enumerate(bufferized.splitlines()):
        if line.lstrip().startswith(("}", "^")):
            continue
        depth = len(line) - len(line.lstrip())
        enclosing = [loop for loop in enclosing if loop[0] < depth]
        if re.search(r"\b(scf\.(for|while|parallel|forall)|linalg\.generic) ", line):
            enclosing.append((depth, number))
        elif enclosing and re.search(r"\bmemref\.(load|store|atomic_rmw) ", line):
            scalar_loops.add(enclosing[-1])
    return {
        "buffers": len(re.findall(r"\bmemref\.alloca?\(", bufferized)),
        "copies": len(re.findall(r"\b(memref|linalg)\.copy ", bufferized)),
        "scalar loops": len(scalar_loops),
    }
