"""What the native back end has decided, at the level of tiles. Internal: it may change in any release."""

from xdsl.ir import Dialect

from tilewright.dialects.cpu.accesses import (
    AccessOp,
    AtomicCASOp,
    AtomicRMWOp,
    GetOp,
    LoadOp,
    LockOp,
    PrefetchOp,
    SetOp,
    StoreOp,
    UnlockOp,
)
from tilewright.dialects.cpu.loops import LoopOp, RampOp, ReduceOp, ScanOp, SegmentOp, YieldOp
from tilewright.dialects.cpu.programs import FenceOp, ForecastOp, PollOp, ProgramOp, ProgramsOp, WaitOp
from tilewright.dialects.cpu.tiles import ArenaAttr, CopyOp, MatmulOp, MemoizeOp, TransposeOp

__all__ = [
    "CPU",
    "AccessOp",
    "ArenaAttr",
    "AtomicCASOp",
    "AtomicRMWOp",
    "CopyOp",
    "FenceOp",
    "ForecastOp",
    "GetOp",
    "LoadOp",
    "LockOp",
    "LoopOp",
    "MatmulOp",
    "MemoizeOp",
    "PollOp",
    "PrefetchOp",
    "ProgramOp",
    "ProgramsOp",
    "RampOp",
    "ReduceOp",
    "ScanOp",
    "SegmentOp",
    "SetOp",
    "StoreOp",
    "TransposeOp",
    "UnlockOp",
    "WaitOp",
    "YieldOp",
]

CPU = Dialect(
    "cpu",
    [
        *(ProgramsOp, ProgramOp, PollOp, WaitOp, FenceOp, ForecastOp),
        *(LoopOp, SegmentOp, RampOp, ReduceOp, ScanOp, YieldOp),
        *(GetOp, SetOp, LoadOp, StoreOp, AtomicRMWOp, AtomicCASOp, LockOp, UnlockOp, PrefetchOp),
        *(MatmulOp, TransposeOp, CopyOp, MemoizeOp),
    ],
    [ArenaAttr],
)
