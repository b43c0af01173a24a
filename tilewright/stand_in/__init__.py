"""A stand-in for a CUDA device, on which code that was written for one runs as it is.

All tensors are in the host's memory, and all kernels run on the `cpu` back end. The user's code is told that
there is a GPU. torch's own code, Triton's back ends and Tilewright are told the truth.
"""

import multiprocessing.spawn
import threading
from contextlib import ExitStack
from importlib.util import find_spec

from tilewright.stand_in.patches import Function, wrap
from tilewright.triton_backend import BACKEND_NAME
from tilewright.triton_backend.releases import check_release

_in_force = threading.Event()


def stand_in() -> ExitStack:
    """Selects the `cpu` back end. If torch is installed, stands in for CUDA until the result is closed."""
    if _in_force.is_set():
        return ExitStack()
    check_release()
    import triton

    triton.runtime.driver.set_active(triton.backends.backends[BACKEND_NAME].driver())
    with ExitStack() as undo:
        if find_spec("torch"):
            from tilewright.stand_in import autocast, callbacks, compiled, devices, refusals, streams, tensors

            for part in (tensors, callbacks, devices, streams, autocast, compiled, refusals):
                part.install(undo)
        wrap(undo, multiprocessing.spawn, "get_preparation_data", _for_a_spawned_process)
        _in_force.set()
        undo.callback(_in_force.clear)
        return undo.pop_all()


class _StandInWhenUnpickled:
    def __reduce__(self) -> tuple[Function, tuple[()]]:
        return stand_in, ()


def _for_a_spawned_process(prepare: Function, name: str) -> dict[str, object]:
    """A process that `multiprocessing` spawns unpickles this before it imports the script."""
    return {**prepare(name), "tilewright": _StandInWhenUnpickled()}
