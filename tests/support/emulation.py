"""The native engine with its launches in a second Python, such as one that qemu runs on another processor.

That Python finds its own processor's features, and links and schedules as ever. Only compiling is done here,
where it is fast. Each storage is copied there, to end at an unreadable page, and back.
"""

import atexit
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import accumulate
from unittest import mock

import pytest
from support import guest
from support.corpus import ROOT

from tilewright.runtime import arrays
from tilewright.runtime.native.host import host_cpu
from tilewright.runtime.native.sharing import SharingTest, words_of

CORES = {
    "armv8.0": (["python-aarch64"], "cortex-a53"),
    "armv8.2": (["python-aarch64"], "neoverse-n1"),
    "armv8.6": (["python-aarch64"], "max,sve=off,sme=off"),
    "sse4.2": (["qemu-x86_64", "-E", "OPENBLAS_CORETYPE=Nehalem", sys.executable], "Nehalem"),
}
"""The command that runs Python, and qemu's name for the processor."""


def relocatable(signature, arguments):
    """The values with offsets for addresses, the storages, and the storage for each offset's position."""
    words = list(accumulate(map(words_of, signature.parameters), initial=0))
    spans = {words[position]: arrays.storage_of(array) for position, array in arguments.arrays.items()}
    storages = arrays.merge_overlaps(spans.values())
    values, pointers = list(arguments.values), {}
    for word, span in spans.items():
        for number, storage in enumerate(storages):
            if span.start in storage:
                pointers[word] = number
                values[word] -= storage.start
    return values, storages, pointers


class Guest:
    """The process serves one call after another, and is replaced if it dies."""

    def __init__(self, command, **variables):
        self._command = [*command, "-c", "from support import guest; guest.serve()"]
        self._variables = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}", "OPENBLAS_NUM_THREADS": "1", **variables}
        self._process = None

    def call(self, function, *arguments):
        if self._process is None:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            environment = {**os.environ, "TILEWRIGHT_VECTOR_BITS": "", **self._variables}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
            self._process = subprocess.Popen(self._command, env=environment, **pipes)
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            succeeded, result = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            raise AssertionError(f"the guest has died:\n{self.close()}") from None
        if not succeeded:
            raise result
        return result

    def close(self):
        """Gives what the process has printed."""
        process, self._process = self._process, None
        if process is None:
            return ""
        process.kill()
        process.communicate()
        with self._log as log:
            log.seek(0)
            return log.read().decode(errors="replace")

    @cached_property
    def cpu(self):
        return self.call(host_cpu)

    def _engine(self, build):
        build = cache(build)
        signature = build(()).signature
        sharing_of = SharingTest(signature)

        def run(grid, arguments, progress):
            values, storages, pointers = relocatable(signature, arguments)
            binary = build(sharing_of(arguments.arrays)).to_bytes()
            before = [arrays.bytes_at(storage).tobytes() for storage in storages]
            threads = os.environ.get("TILEWRIGHT_NUM_THREADS", "")
            after = self.call(guest.launch, binary, grid, values, before, pointers, threads)
            for storage, old, new in zip(storages, before, after):
                if new != old:
                    memoryview(arrays.bytes_at(storage))[:] = new

        return run

    @contextmanager
    def as_native(self):
        """Inside, the engine `native` compiles for the guest, and its kernels run there."""
        cpu = self.cpu
        with mock.patch.multiple(
            "tilewright.targets.native", host_cpu=lambda: cpu, native_engine=self._engine
        ):
            yield self


@cache
def emulator(core):
    """One for each of `CORES`, for the rest of the run."""
    command, model = CORES[core]
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not on the PATH: see docs/processors.md")
    if core == "sse4.2" and os.uname().machine != "x86_64":
        pytest.skip("this Python is not for x86-64")
    started = Guest(command, QEMU_CPU=model)
    atexit.register(started.close)
    return started
