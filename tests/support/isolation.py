"""A second process, under caps on memory and time, for calls that may crash or hang."""

import faulthandler
import gc
import multiprocessing
import resource
import signal
import traceback

MEMORY_BYTES = 3 << 30
_WALL_SECONDS = 900


def _serve(connection):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    gc.set_threshold(50_000)  # Collecting less often saves a tenth of a long run.
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    while True:
        seconds, function, arguments = connection.recv()
        # Processor time, so that a busy machine is not taken for a hang.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            outcome = True, function(*arguments)
        except Exception:
            outcome = False, traceback.format_exc()
        signal.setitimer(signal.ITIMER_PROF, 0)
        connection.send(outcome)


class Sandbox:
    """The process serves one call after another, and is replaced if it dies."""

    def __init__(self):
        self._process = None

    def call(self, function, *arguments, seconds=30):
        """The result of a function of `support`. An exception, a crash or a hang raises `AssertionError`."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        self._connection.send((seconds, function, arguments))
        if not self._connection.poll(_WALL_SECONDS):
            self._process.kill()
        try:
            succeeded, result = self._connection.recv()
        except EOFError:
            self._process.join()
            status, self._process = self._process.exitcode, None
            ending = signal.Signals(-status).name if status < 0 else f"status {status}"
            succeeded, result = False, "hang" if ending in ("SIGPROF", "SIGKILL") else f"crash: {ending}"
        if not succeeded:
            raise AssertionError(result)
        return result

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
