"""The NumPy type behind each MLIR element type, by the name that MLIR prints."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np


@cache
def _dtype_called(name: str) -> np.dtype:
    if hasattr(np, name):
        return np.dtype(name)
    # This import takes longer than loading a compiled kernel, and a launch on tensors never needs it.
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


class _Dtypes(Mapping[str, np.dtype]):
    def __init__(self, **numpy_names: str) -> None:
        self.numpy_names = numpy_names

    def __getitem__(self, name: str) -> np.dtype:
        return _dtype_called(self.numpy_names[name])

    def __contains__(self, name: object) -> bool:
        return name in self.numpy_names

    def __iter__(self) -> Iterator[str]:
        return iter(self.numpy_names)

    def __len__(self) -> int:
        return len(self.numpy_names)


INTEGERS = _Dtypes(i1="bool", i8="int8", i16="int16", i32="int32", i64="int64")

FLOATS = _Dtypes(
    f32="float32",
    f64="float64",
    f16="float16",
    bf16="bfloat16",
    f8E4M3FN="float8_e4m3fn",
    f8E4M3FNUZ="float8_e4m3fnuz",
    f8E4M3B11FNUZ="float8_e4m3b11fnuz",
    f8E5M2="float8_e5m2",
    f8E5M2FNUZ="float8_e5m2fnuz",
)

DTYPES = _Dtypes(**INTEGERS.numpy_names, **FLOATS.numpy_names)
