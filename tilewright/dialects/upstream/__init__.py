"""The upstream MLIR ops that xDSL lacks or types too narrowly.

`tests/test_xdsl_gaps.py` shows when each can go.
"""

from xdsl.ir import Operation

from tilewright.dialects.upstream import math, others, tensor_arith

OPS: dict[str, type[Operation]] = {op.name: op for op in (*tensor_arith.OPS, *math.OPS, *others.OPS)}
"""The reader looks here before it asks xDSL, whose own dialects stay as they are."""
