"""Calls of functions that are not libdevice's. Whoever links the output supplies them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import SymbolTable

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import region
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import error_at, source_position

_LOG = logging.getLogger("tilewright")


def _enclosing_module(op: Operation) -> ModuleOp:
    parent = op.parent_op()
    assert parent is not None
    return parent if isinstance(parent, ModuleOp) else _enclosing_module(parent)


def declare(b: TileBuilder, user: Operation, name: str, declaration: Operation) -> bool:
    """Add `declaration` to the module of `user`, unless it is there. Return whether it is new."""
    module = _enclosing_module(user)
    if (present := SymbolTable.lookup_symbol(module, name)) is None:
        b.at_end(module.body.block).insert(declaration)
    elif not present.is_structurally_equivalent(declaration):
        raise error_at(user, f"needs the symbol {name!r}, which the module uses for something else")
    return present is None


@rewrites(tt.ExternElementwiseOp)
def call_external(b: TileBuilder, op: tt.ExternElementwiseOp) -> Rewritten:
    name = op.symbol.data
    if name.startswith("__nv_") or not name:
        return None
    inputs, outputs = ([element_of(type) for type in types] for types in (op.operand_types, op.result_types))
    if any(isinstance(type, tt.PointerType) for type in (*inputs, *outputs)):
        raise error_at(op, f"can pass only numbers to and from {name!r}: cast pointers with tt.ptr_to_int")
    if declare(b, op, name, func.FuncOp.external(name, inputs, outputs)):
        _LOG.warning(
            "%s: warning: %r is not libdevice's, and is left to the linker", source_position(op), name
        )

    def body(inner: TileBuilder, *elements: SSAValue) -> Sequence[SSAValue]:
        return inner.insert(func.CallOp(name, elements, outputs)).results

    if not shape_of(op.results[0].type):
        return body(b, *op.operands)
    block = region(b, inputs, body, tt.MapElementwiseReturnOp)
    return b.insert(tt.MapElementwiseOp(op.operands, op.result_types, block)).results


@dataclass(frozen=True)
class CallExternalsPass(ModulePass):
    """Turn `tt.extern_elementwise` of a symbol that is not libdevice's into a call for each element.

    ```mlir
    %y = tt.extern_elementwise %x {symbol = "mine", ...} : (f32) -> f32
    // becomes
    %y = func.call @mine(%x) : (f32) -> f32
    func.func private @mine(f32) -> f32
    ```
    """

    name = "tt-call-externals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, call_external)
