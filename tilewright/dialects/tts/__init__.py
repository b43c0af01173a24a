"""Structured accesses: triton-shared's seven ops, and views, which say all that those cannot."""

from xdsl.ir import Dialect

from tilewright.dialects.tts.accesses import GatherOp, LoadOp, ScatterOp, StoreOp
from tilewright.dialects.tts.pointers import (
    GetStructuredStateOp,
    MakeGatherScatterTensorPtrOp,
    MakeTensorPtrOp,
)
from tilewright.dialects.tts.views import AtomicCASOp, AtomicRMWOp, ReadOp, ViewOp, ViewType, WriteOp

TTS = Dialect(
    "tts",
    [
        AtomicCASOp,
        AtomicRMWOp,
        GatherOp,
        GetStructuredStateOp,
        LoadOp,
        MakeGatherScatterTensorPtrOp,
        MakeTensorPtrOp,
        ReadOp,
        ScatterOp,
        StoreOp,
        ViewOp,
        WriteOp,
    ],
    [ViewType],
)
