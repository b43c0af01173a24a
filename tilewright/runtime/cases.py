"""Recorded launches on disk. `docs/cases.md` defines the format."""

import json
import math
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.dtypes import DTYPES, FLOATS
from tilewright.errors import Error, Position
from tilewright.runtime import arrays
from tilewright.runtime.arguments import Descriptor, Grid, as_descriptor, bind, check_grid
from tilewright.runtime.signature import Signature

FORMAT_VERSION = 1
KERNEL_FILE = "kernel.ttir"
LAUNCH_FILE = "case.json"
DATA_FILE = "data.npz"
_LAUNCH_KEYS = ("version", "grid", "args", "rtol", "atol")


@dataclass
class Case:
    """A launch, with the bytes of its buffers before it and, where they changed, after it."""

    grid: Grid
    args: list[dict[str, Any]]
    before: dict[str, np.ndarray]
    after: dict[str, np.ndarray]
    rtol: float = 0.0
    atol: float = 0.0
    notes: dict[str, Any] = field(default_factory=dict)
    """The other keys of `case.json`, which say where the case came from."""

    def fresh_buffers(self) -> dict[str, np.ndarray]:
        return {name: data.copy() for name, data in self.before.items()}

    def arguments(self, buffers: dict[str, np.ndarray]) -> list[Any]:
        """The launch's arguments, pointing into `buffers`."""
        return [_argument(entry, buffers) for entry in self.args]


def _argument(entry: dict[str, Any], buffers: dict[str, np.ndarray]) -> Any:
    if "scalar" in entry:
        return float(entry["scalar"]) if entry["dtype"] in FLOATS else entry["scalar"]
    dtype = DTYPES[entry["dtype"]]
    data = buffers[entry["buffer"]]
    start = entry.get("offset", 0) * dtype.itemsize
    array = arrays.BarePointer((data.size - start) // dtype.itemsize, dtype, data, start)
    if "shape" in entry:
        return Descriptor(array, entry["shape"], entry["strides"], entry.get("padding", "zero"))
    return array


def find_cases(paths: Iterable[Path]) -> list[Path]:
    """The folder of every case in or below `paths`. A case's own file stands for its folder."""
    folders: list[Path] = []
    for path in paths:
        if not path.exists():
            raise Error(f"{path}: no such file or folder")
        root = path.parent if path.name in (KERNEL_FILE, LAUNCH_FILE, DATA_FILE) else path
        found = {file.parent for name in (LAUNCH_FILE, DATA_FILE) for file in root.rglob(name)}
        if not found:
            raise Error(f"{path}: holds no recorded case (a folder with {LAUNCH_FILE})")
        folders += sorted(found)
    return list(dict.fromkeys(folders))


def read_case(folder: Path) -> Case:
    path = folder / LAUNCH_FILE
    launch = _read_json(path)
    version = launch.get("version", 1)
    if not isinstance(version, int):
        raise Error(f"{path}: 'version' must be an integer, not {version!r}")
    if not 1 <= version <= FORMAT_VERSION:
        raise Error(f"{path}: has format version {version!r}; this release reads up to {FORMAT_VERSION}")
    before, after = _read_buffers(folder / DATA_FILE)
    try:
        if not isinstance(launch.get("args"), list):
            raise Error("'args' must be a list")
        for position, entry in enumerate(launch["args"]):
            if fault := _fault_in_argument(entry, before):
                raise Error(f"argument {position} {fault}")
        rtol, atol = (_tolerance(launch, key) for key in ("rtol", "atol"))
        grid = check_grid(launch.get("grid"))
    except Error as error:
        raise Error(f"{path}: {error.reason}") from None
    notes = {key: value for key, value in launch.items() if key not in _LAUNCH_KEYS}
    return Case(grid, launch["args"], before, after, rtol, atol, notes)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        launch = json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        reason = f"this is not valid JSON: {error.msg}" if error.doc.strip() else "the file is empty"
        raise Error(reason, Position(str(path), error.lineno, error.colno)) from None
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise Error(f"{path}: {error}") from None
    if not isinstance(launch, dict):
        raise Error(f"{path}: must hold a JSON object")
    return launch


def _read_buffers(path: Path) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    try:
        with zipfile.ZipFile(path) as archive:
            data = {name: np.lib.format.read_array(archive.open(name)) for name in archive.namelist()}
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
    except (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path}: is not a readable .npz archive: {error}") from None
    before, after = (
        {
            name.removesuffix(suffix): np.frombuffer(array.tobytes(), np.uint8)
            for name, array in data.items()
            if name.endswith(suffix)
        }
        for suffix in ("_before.npy", "_after.npy")
    )
    for name, changed in after.items():
        if name not in before or before[name].size != changed.size:
            raise Error(f"{path}: {name}_after has no {name}_before of the same size")
    return before, after


def _tolerance(launch: dict[str, Any], key: str) -> float:
    value = launch.get(key, 0)
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise Error(f"'{key}' must be a finite number that is not negative, not {value!r}")
    return value


def _fault_in_argument(entry: Any, buffers: dict[str, np.ndarray]) -> str | None:
    if not isinstance(entry, dict) or ("scalar" in entry) == ("buffer" in entry):
        return "must be an object with either 'scalar' or 'buffer'"
    dtype = entry.get("dtype")
    if not isinstance(dtype, str) or dtype not in DTYPES:
        return f"has dtype {dtype!r}, which is none of {', '.join(DTYPES)}"
    if "scalar" in entry:
        value = entry["scalar"]
        is_number = isinstance(value, float) or (isinstance(value, int) and value.bit_length() <= 64)
        return None if is_number or value in ("inf", "-inf", "nan") else f"is not a number: {value!r}"
    name = entry["buffer"]
    offset = entry.get("offset", 0)
    if not isinstance(name, str) or name not in buffers:
        return f"points into {name!r}, but {DATA_FILE} has no {name}_before"
    if not isinstance(offset, int):
        return f"has offset {offset!r}, which is not an integer"
    if not 0 <= offset * DTYPES[dtype].itemsize <= buffers[name].size:
        return f"has offset {offset!r}, which is outside {name}"
    if ("shape" in entry) != ("strides" in entry):
        return "needs both 'shape' and 'strides', or neither"
    return None


def capture_case(
    signature: Signature, grid: Grid, given: Sequence[Any], launch: Callable[[], object]
) -> Case:
    """Call `launch`, which runs a kernel on `given`, and record what it does. The tolerances are zero."""
    bound = bind(signature, given)
    storages = arrays.merge_overlaps(map(arrays.storage_of, bound.arrays.values()))
    args: list[dict[str, Any]] = []
    buffers: dict[range, str] = {}
    for position, (parameter, value) in enumerate(zip(signature.parameters, given)):
        if parameter.kind == "scalar":
            (number,) = bind(Signature(signature.name, (parameter,)), [value]).values
            args.append(
                {"scalar": number if math.isfinite(number) else str(number), "dtype": parameter.dtype}
            )
            continue
        own = arrays.storage_of(bound.arrays[position])
        storage = next((whole for whole in storages if own and own.start in whole), range(0))
        offset = arrays.address_of(bound.arrays[position]) - storage.start if storage else 0
        name = buffers.setdefault(storage, f"b{len(buffers)}")
        entry = {
            "buffer": name,
            "dtype": parameter.dtype,
            "offset": offset // DTYPES[parameter.dtype].itemsize,
        }
        if parameter.kind == "descriptor":
            _, shape, strides, padding = as_descriptor(value)
            entry |= {"shape": list(map(int, shape)), "strides": list(map(int, strides)), "padding": padding}
        args.append(entry)
    live = {name: arrays.bytes_at(storage) for storage, name in buffers.items()}
    before = {name: data.copy() for name, data in live.items()}
    launch()
    after = {name: data.copy() for name, data in live.items() if not np.array_equal(data, before[name])}
    return Case(grid, args, before, after)


def write_case(folder: Path, kernel_text: str, case: Case) -> None:
    """Write the case's files. They appear in `folder` only once all are complete."""
    fields = (FORMAT_VERSION, case.grid, case.args, case.rtol, case.atol)
    launch = dict(zip(_LAUNCH_KEYS, fields)) | case.notes
    data: dict[str, Any] = {f"{name}_before": array for name, array in case.before.items()}
    data |= {f"{name}_after": array for name, array in case.after.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, KERNEL_FILE).write_text(kernel_text, encoding="utf-8")
            Path(scratch, LAUNCH_FILE).write_text(json.dumps(launch, indent=2) + "\n", encoding="utf-8")
            np.savez_compressed(Path(scratch, DATA_FILE), **data)
            for name in (KERNEL_FILE, DATA_FILE, LAUNCH_FILE):
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise Error(f"cannot write {folder}: {error.strerror}") from None
