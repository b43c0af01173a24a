"""Running the emitted function over a grid."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects import tt
from tilewright.targets import Arguments, Engine, Options, Signature, error_at
from tilewright_numpy.emitter import DTYPES, emit_python, kernel_of
from tilewright_numpy.memory import Pointer


def load_python(module: ModuleOp, signature: Signature, options: Options) -> Engine:
    function = kernel_of(module)
    types = function.body.block.arg_types
    elements = [str(type.pointee if isinstance(type, tt.PointerType) else type) for type in types]
    if lacking := set(elements) - set(DTYPES):
        raise error_at(function, f"takes {min(lacking)}, which the numpy target lacks")
    dtypes = [np.dtype(DTYPES[element]) for element in elements]
    namespace: dict = {}
    exec(compile(emit_python(module, options), f"<{signature.name}>", "exec"), namespace)

    def run(grid: tuple[int, int, int], arguments: Arguments, progress: object) -> None:
        values = [
            pointer_to(arguments, value, dtype) if isinstance(type, tt.PointerType) else dtype.type(value)
            for value, type, dtype in zip(arguments.values, types, dtypes)
        ]
        with np.errstate(all="ignore"):
            for program in np.ndindex(grid):
                namespace["kernel"](grid, program, *values)

    return run


def pointer_to(arguments: Arguments, address: int, dtype: np.dtype) -> Pointer:
    storage, offset = arguments.storage_at(address)
    start, skipped = divmod(offset, dtype.itemsize)
    count = (storage.size - skipped) // dtype.itemsize
    return Pointer(np.frombuffer(storage, dtype, count, skipped), start)
