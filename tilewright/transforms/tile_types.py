"""Tensor types that MLIR allows, that Triton never emits, and that the passes do not take."""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from tilewright.analysis.flow import operations
from tilewright.syntax.diagnostics import error_at


def require_axes(op: Operation, type: TensorType) -> None:
    """The passes tell a scalar by its empty shape."""
    if not type.shape.data:
        raise error_at(op, f"has a {type}, with no axes: use a scalar")


def refuse_tensors_without_axes(root: Operation) -> None:
    """Upstream's ops, such as `linalg.reduce`, may have them."""
    for op in operations(root):
        if op.name.startswith(("tt.", "tts.")):
            for value in (*op.operands, *op.results):
                if type(value.type) is TensorType:
                    require_axes(op, value.type)
