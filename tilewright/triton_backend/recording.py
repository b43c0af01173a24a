"""Saving the launches of any Triton back end as cases."""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

import numpy as np
import triton
from triton import knobs
from triton.compiler import CompiledKernel, LazyDict

from tilewright.errors import Error, LaunchError
from tilewright.forks import forks_delayed
from tilewright.runtime import arrays
from tilewright.runtime.arguments import check_grid
from tilewright.runtime.cases import Case, capture_case, write_case
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.signature import Signature
from tilewright.syntax.reader import parse
from tilewright.triton_backend.arguments import array_in, flattener, map_tensors, unwrapped
from tilewright.triton_backend.tolerances import absolute_tolerance, relative_tolerance

_LONGEST_NAME = 100


class _Snapshot:
    """Copies, in this process's memory, of the storages that a launch's tensors lie in."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        storages = [arrays.storage_of(tensor) for tensor in tensors]
        self._tensors = tensors
        self._copies = {whole: np.empty(len(whole), np.uint8) for whole in arrays.merge_overlaps(storages)}
        self.refresh()

    def refresh(self) -> None:
        for tensor in self._tensors:
            storage = arrays.storage_of(tensor)
            copy, start = self._copy_of(storage, storage.start)
            copy[start : start + len(storage)] = _stored_bytes(tensor)

    def array_for(self, tensor: Any, dtype: str) -> np.ndarray:
        storage = arrays.storage_of(tensor)
        # An empty view of a torch tensor has no address.
        return array_in(*self._copy_of(storage, arrays.address_of(tensor) or storage.start), dtype)

    def _copy_of(self, storage: range, address: int) -> tuple[np.ndarray, int]:
        """The copy that holds `storage`, and where `address` is in it."""
        if not storage:
            return np.empty(0, np.uint8), 0
        whole = next(whole for whole in self._copies if storage.start in whole)
        return self._copies[whole], address - whole.start


def _stored_bytes(tensor: Any) -> np.ndarray:
    if isinstance(tensor, np.ndarray):
        return arrays.bytes_at(arrays.storage_of(tensor))
    import torch

    # The copy waits for the work on the current stream, which is the one that Triton launches on.
    return (
        torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage()).cpu().numpy()
    )


class _Launch:
    """A launch that is about to run."""

    def __init__(self, kernel: Any, signature: Signature, grid: Sequence[int], given: Sequence[Any]) -> None:
        self.kernel = kernel
        self._signature = signature
        self._grid = check_grid(grid)
        self._given = _as_compiled(signature, flattener(kernel.src)(given))
        self._tensors: list[Any] = []
        map_tensors(signature, self._given, self._note_tensor)
        self._snapshot = _Snapshot(self._tensors)

    def _note_tensor(self, value: Any, position: int) -> None:
        if not arrays.is_array(unwrapped(value)):
            raise LaunchError(
                f"cannot record {self._signature.label(position)} of {self._signature.name}: "
                f"it must be a torch tensor or a NumPy array, not {type(value).__name__}"
            )
        self._tensors.append(unwrapped(value))

    def finish(self) -> Case:
        def copy_of(value: Any, position: int) -> np.ndarray:
            return self._snapshot.array_for(unwrapped(value), self._signature.parameters[position].dtype)

        copies = map_tensors(self._signature, self._given, copy_of)
        return capture_case(self._signature, self._grid, copies, self._snapshot.refresh)


def _as_compiled(signature: Signature, given: Iterator[Any]) -> list[Any]:
    """For a GPU without descriptors, Triton has replaced each with a pointer and scalars."""
    values: list[Any] = []
    for value in given:
        if hasattr(value, "block_shape") and signature.parameters[len(values)].kind == "pointer":
            values += [value.base, *value.shape, *value.strides, value.padding == "nan"]
            if hasattr(value, "round_f32_to_tf32"):
                values.append(value.round_f32_to_tf32)
        else:
            values.append(value)
    return values


class _Recorder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kernels: dict[str, tuple[Signature, float]] = {}
        self._numbers = itertools.count()
        # By their metadata, since launches can overlap even in one thread. One that fails drops out.
        self._running: WeakKeyDictionary[object, _Launch] = WeakKeyDictionary()

    @property
    def saw_a_launch(self) -> bool:
        return bool(self._kernels)

    @forks_delayed()
    def before(self, kernel: Any, grid: Sequence[int], given: Sequence[Any], metadata: object) -> None:
        if kernel.hash not in self._kernels:
            if "ttir" not in kernel.asm:
                raise Error(f"cannot record {kernel.name}: it was not compiled from Triton IR")
            module = parse(kernel.asm["ttir"])
            self._kernels[kernel.hash] = signature_of(module), relative_tolerance(module)
        self._running[metadata] = _Launch(kernel, self._kernels[kernel.hash][0], grid, given)

    def after(self, metadata: object) -> None:
        if metadata not in self._running:
            return
        launch = self._running.pop(metadata)
        kernel = launch.kernel
        case = launch.finish()
        case.rtol = self._kernels[kernel.hash][1]
        case.atol = absolute_tolerance(case)
        case.notes = {
            "triton": triton.__version__,
            "device": f"{kernel.metadata.target.backend} {kernel.metadata.target.arch}",
        }
        write_case(self._new_folder(kernel.name), kernel.asm["ttir"], case)

    def _new_folder(self, kernel_name: str) -> Path:
        """Earlier recordings, and those of other processes, keep theirs."""
        name = re.sub(r"[^\w-]", "_", kernel_name)[:_LONGEST_NAME]
        while True:
            path = self._folder / f"{next(self._numbers):04}_{name}"
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            except OSError as error:
                raise Error(f"cannot write {path}: {error.strerror}") from None
            return path


@contextmanager
def recording(folder: Path) -> Iterator[None]:
    recorder = _Recorder(folder.absolute())
    describe = CompiledKernel.launch_metadata

    # Triton's hook for the start of a launch is not told the arguments. This method is, on every back end.
    def describe_and_record(kernel: Any, grid: Sequence[int], stream: object, *given: Any) -> Any:
        metadata = describe(kernel, grid, stream, *given) or LazyDict({"name": kernel.name})
        recorder.before(kernel, grid, given, metadata)
        return metadata

    with mock.patch.object(CompiledKernel, "launch_metadata", describe_and_record):
        knobs.runtime.launch_exit_hook.add(recorder.after)
        try:
            yield
        finally:
            knobs.runtime.launch_exit_hook.remove(recorder.after)
    if not recorder.saw_a_launch:
        warnings.warn(
            f"nothing was recorded in {folder}: no launch went through Triton's launcher. For torch.compile "
            "on a GPU, set TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER=0",
            stacklevel=3,
        )
