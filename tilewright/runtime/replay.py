"""Running a recorded case again, and comparing with its recording."""

import numpy as np

from tilewright.dtypes import DTYPES, FLOATS
from tilewright.runtime.cases import Case
from tilewright.runtime.kernel import Kernel, Progress


def replay(case: Case, kernel: Kernel, progress: Progress | None = None) -> list[str]:
    """Launch `kernel` as `case` was launched. One message for each buffer that then differs."""
    buffers = case.fresh_buffers()
    kernel.launch(case.grid, case.arguments(buffers), progress)
    return differences(case, buffers)


def differences(case: Case, buffers: dict[str, np.ndarray]) -> list[str]:
    """How `buffers`, the bytes left by a launch, differ from the recording."""
    return [f"{name}: {fault}" for name, got in buffers.items() if (fault := _difference(case, name, got))]


def _difference(case: Case, name: str, got_bytes: np.ndarray) -> str | None:
    want_bytes = case.after.get(name, case.before[name])
    if np.array_equal(got_bytes, want_bytes):
        return None
    users = {
        position: entry["dtype"] for position, entry in enumerate(case.args) if entry.get("buffer") == name
    }
    # A buffer that is seen as several types has no one tolerance, so its bytes must match.
    type_name = next(iter(users.values())) if len(set(users.values())) == 1 else "i8"
    if type_name == "i1" or got_bytes.size % DTYPES[type_name].itemsize:
        type_name = "i8"
    got = got_bytes.view(DTYPES[type_name])
    want = want_bytes.view(DTYPES[type_name])
    if type_name in FLOATS and name in case.after:
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(got.astype(float), want.astype(float), case.rtol, case.atol, equal_nan=True)
    else:
        wrong = got.view(f"u{got.itemsize}") != want.view(f"u{got.itemsize}")
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    verdict = "differ" if name in case.after else "changed but should not have"
    positions = ", ".join(map(str, users))
    return (
        f"{wrong.sum()} of {wrong.size} {type_name} elements {verdict} (argument {positions}); "
        f"element {first} is {got[first]!s}, recorded as {want[first]!s}"
    )
