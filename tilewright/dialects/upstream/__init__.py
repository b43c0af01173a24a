"""The upstream MLIR ops that xDSL lacks or types too narrowly.

`tests/test_xdsl_gaps.py` shows when each can go.
"""

from pkgutil import resolve_name

from xdsl.ir import Operation

from tilewright.dialects.upstream import math, others, tensor_arith

OPS: dict[str, type[Operation]] = {op.name: op for op in (*tensor_arith.OPS, *math.OPS, *others.OPS)}

# These import large dialects of xDSL, which Triton IR never needs.
_RARE_OPS = {
    "llvm.cmpxchg": "cmpxchg:AtomicCmpXchgOp",
    "linalg.matmul": "structured:MatmulOp",
    "linalg.batch_matmul": "structured:BatchMatmulOp",
    "linalg.broadcast": "structured:BroadcastOp",
    "linalg.reduce": "structured:ReduceOp",
    "linalg.transpose": "structured:TransposeOp",
    "memref.cast": "buffers:CastOp",
    "memref.copy": "buffers:CopyOp",
    "memref.reinterpret_cast": "buffers:ReinterpretCastOp",
    "bufferization.materialize_in_destination": "buffers:MaterializeInDestinationOp",
}


def op_named(name: str) -> type[Operation] | None:
    """The reader looks here before it asks xDSL, whose own dialects stay as they are."""
    return resolve_name(f"{__name__}.{_RARE_OPS[name]}") if name in _RARE_OPS else OPS.get(name)
