"""The other end of `emulation.py`: a Python that links and launches what it is sent. Imports no xDSL."""

import os
import pickle
import sys
from functools import lru_cache

import numpy as np

from tilewright.runtime.guards import between_guards
from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.launcher import Launcher


@lru_cache(16)
def _launcher(binary):
    return Launcher(Binary.from_bytes(binary))


def launch(binary, grid, values, storages, pointers, threads):
    """Gives the storages afterwards. The other arguments are as `emulation.relocatable` has them."""
    os.environ["TILEWRIGHT_NUM_THREADS"] = threads
    copies = [between_guards(np.frombuffer(storage, np.uint8)) for storage in storages]
    for position, number in pointers.items():
        values[position] += copies[number].ctypes.data
    _launcher(binary).run(grid, values)
    return [copy.tobytes() for copy in copies]


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            outcome = True, function(*arguments)
        except Exception as error:
            outcome = False, error
        pickle.dump(outcome, replies)
        replies.flush()
