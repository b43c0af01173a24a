"""`tilewright run`: launching a kernel on numbers and `.npy` files."""

import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from tilewright.cli.files import write_output
from tilewright.cli.progress import progress_bar
from tilewright.dtypes import DTYPES, FLOATS
from tilewright.errors import Error, LaunchError
from tilewright.runtime.arguments import Grid, check_count, check_grid
from tilewright.runtime.guards import between_guards, exiting_on_stray_access
from tilewright.runtime.kernel import Kernel
from tilewright.runtime.signature import Parameter, Signature

_TRUTHS = {"true": 1, "false": 0}


def refuse_options(words: Sequence[str]) -> None:
    for word in words:
        if word.startswith("--"):
            raise Error(f"there is no option {word}; see tilewright run --help")


def parse_grid(text: str) -> Grid:
    if not re.fullmatch(r" *\d{1,20} *(, *\d{1,20} *){0,2}", text):
        raise LaunchError(f"the grid must be one to three sizes such as 4 or 4,2,1, not {text!r}")
    return check_grid([int(size) for size in text.split(",")])


def read_arguments(signature: Signature, words: Sequence[str]) -> list[Any]:
    """A file that is named twice is one array, as a variable that is passed twice is."""
    check_count(signature, len(words))
    arrays: dict[str, np.ndarray] = {}
    arguments: list[Any] = []
    for position, (parameter, word) in enumerate(zip(signature.parameters, words)):
        label = signature.label(position)
        if parameter.kind == "scalar":
            arguments.append(_number(word, parameter, label))
            continue
        path = os.path.realpath(word)
        if path not in arrays:
            arrays[path] = between_guards(_array(Path(word), parameter, label))
        arguments.append(arrays[path])
    return arguments


def run(kernel: Kernel, grid: Grid, words: Sequence[str], out: Path | None) -> None:
    arguments = read_arguments(kernel.signature, words)
    files = {
        position: Path(words[position])
        for position, argument in enumerate(arguments)
        if isinstance(argument, np.ndarray) and not any(argument is other for other in arguments[:position])
    }
    if out and out.exists() and not out.is_dir():
        raise Error(f"--out needs a folder, and {out} is a file")

    arrays = [arguments[position] for position in files]
    before = [array.tobytes() for array in arrays]
    with progress_bar(kernel.signature.name) as progress, exiting_on_stray_access(kernel.signature.name):
        kernel.launch(grid, arguments, progress)
    outputs = zip(_output_names(files), arrays, before)
    _report({name: array for name, array, old in outputs if array.tobytes() != old}, out)


def _number(word: str, parameter: Parameter, label: str) -> int | float:
    try:
        if parameter.dtype in FLOATS:
            return float(word)
        return (
            _TRUTHS[word.lower()] if word.lower() in _TRUTHS else int(word, 16 if "x" in word.lower() else 10)
        )
    except ValueError:
        kind = "a number" if parameter.dtype in FLOATS else "an integer"
        raise LaunchError(f"{label} must be {kind} for {parameter.dtype}, not {word!r}") from None


def _array(path: Path, parameter: Parameter, label: str) -> np.ndarray:
    try:
        with path.open("rb") as file:
            if not file.peek().startswith(np.lib.format.MAGIC_PREFIX):
                raise ValueError("numpy.save did not write it")
            array = np.lib.format.read_array(file)
    except OSError as error:
        raise LaunchError(f"{label} needs a .npy file: {path}: {error.strerror}") from None
    except (ValueError, EOFError, MemoryError, SyntaxError, TokenError) as error:
        raise LaunchError(f"{label} needs a .npy file: {path}: {error}") from None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    # The format has no name for bf16 or f8: NumPy saves them as raw bytes.
    dtype = DTYPES[parameter.dtype]
    is_raw = array.dtype == np.dtype(f"V{dtype.itemsize}")
    return array.view(dtype) if is_raw and _has_no_npy_name(dtype) else array


def _has_no_npy_name(dtype: np.dtype) -> bool:
    return dtype in FLOATS.values() and not issubclass(dtype.type, np.floating)


def _output_names(files: dict[int, Path]) -> list[str]:
    """Each file's own name, after its argument's position where two folders hold the same name."""
    uses = Counter(path.name for path in files.values())
    return [
        path.name if uses[path.name] == 1 else f"{position}_{path.name}" for position, path in files.items()
    ]


def _report(changed: dict[str, np.ndarray], out: Path | None) -> None:
    if not changed:
        print("no array changed")
    for name, array in changed.items():
        if out is None:
            print(f"{name}:\n{array}")
            continue
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot write {out}: {error.strerror}") from None
        data = io.BytesIO()
        np.save(data, array.view(f"V{array.itemsize}") if _has_no_npy_name(array.dtype) else array)
        write_output(out / name, data.getvalue())
        print(f"wrote {out / name}")
