"""Verifying a module op by op, with the checks of MLIR that xDSL leaves out."""

from collections.abc import Container, Sequence

from xdsl.dialects import scf
from xdsl.dialects.arith import BitcastOp, ConstantOp, ExtFOp, TruncFOp
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from tilewright.dialects.forms import require
from tilewright.dialects.shapes import bit_width, element_of, shape_of
from tilewright.errors import Error
from tilewright.syntax.diagnostics import error_at
from tilewright.syntax.dominance import dominator_tree


class InvalidOp(Exception):
    def __init__(self, op: Operation, reason: str) -> None:
        super().__init__(reason)
        self.op = op


def verify(op: Operation, well_formed: Container[Operation] = ()) -> None:
    """Raise `InvalidOp` for the first op in `op` that is ill-formed. Some may be known not to be."""
    _Verifier(well_formed).visit(op)


def require_valid(module: Operation) -> None:
    """`verify` for IR that no text stands behind: the error is at the op's own location."""
    try:
        verify(module)
    except InvalidOp as invalid:
        raise error_at(invalid.op, str(invalid)) from None


class _Verifier:
    def __init__(self, well_formed: Container[Operation]) -> None:
        self._well_formed = well_formed
        self._visible: set[SSAValue] = set()

    def visit(self, op: Operation) -> None:
        for operand in op.operands:
            if operand not in self._visible:
                name = f"%{operand.name_hint}" if operand.name_hint else "a value"
                raise InvalidOp(op, f"uses {name} where it is not defined")
        if op in self._well_formed:
            return
        for region in op.regions:
            self._visit_region(region)
        if isinstance(op, ModuleOp):
            _require_distinct_symbols(op)
        try:
            op.verify(verify_nested_ops=False)
            _verify_more(op)
        except (Error, MemoryError, RecursionError):
            raise
        except Exception as error:  # On malformed ops, xDSL's verifiers raise errors of many classes.
            raise InvalidOp(op, " ".join(str(error).split()) or "is malformed") from None

    def _visit_region(self, region: Region) -> None:
        if (entry := region.first_block) is None:
            return
        tree = {entry: []} if entry is region.last_block else dominator_tree(entry)
        pending = [(entry, True)]
        while pending:
            block, is_entered = pending.pop()
            if is_entered:
                self._visit_block(block)
                pending += [(block, False), *((child, True) for child in reversed(tree[block]))]
            else:
                self._visible.difference_update(_definitions(block))
        # As in MLIR, a block that nothing leads to may use any value of its region.
        if unreachable := [block for block in region.blocks if block not in tree]:
            values = [value for block in region.blocks for value in _definitions(block)]
            self._visible.update(values)
            for block in unreachable:
                self._visit_block(block)
            self._visible.difference_update(values)

    def _visit_block(self, block: Block) -> None:
        self._visible.update(block.args)
        for op in block.ops:
            self.visit(op)
            self._visible.update(op.results)


def _require_distinct_symbols(module: ModuleOp) -> None:
    """xDSL would blame the module, whose line says nothing."""
    first_named: dict[Attribute, Operation] = {}
    for op in (op for region in module.regions for block in region.blocks for op in block.ops):
        if (name := op.get_attr_or_prop("sym_name")) and first_named.setdefault(name, op) is not op:
            raise InvalidOp(op, f"is the second symbol called {name}")


def _definitions(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]


def _require_end(region: Region, kind: type[Operation], types: Sequence[Attribute]) -> None:
    end = region.block.last_op
    fits = isinstance(end, kind) and tuple(end.operand_types) == tuple(types)
    require(fits, f"must end each body in {kind.name} of ({', '.join(map(str, types))})")


def _verify_more(op: Operation) -> None:
    ends_block = op.has_trait(IsTerminator, value_if_unregistered=False)
    require(op.next_op is None or not ends_block, "must be the last op of its block")
    if isinstance(op, scf.ForOp):
        require(op.result_types == op.operand_types[3:], "must give the types that it carries")
        _require_end(op.body, scf.YieldOp, op.result_types)
    elif isinstance(op, scf.IfOp):
        require(op.false_region.blocks or not op.results, "needs an else branch to give results")
        for branch in op.regions:
            if branch.blocks:
                require(not branch.block.args, "has branches with no arguments")
                _require_end(branch, scf.YieldOp, op.result_types)
    elif isinstance(op, scf.WhileOp):
        before, after = op.regions
        require(before.block.arg_types == op.operand_types, "must take its operands in the first body")
        require(after.block.arg_types == op.result_types, "must take its results in the second body")
        _require_end(before, scf.ConditionOp, [IntegerType(1), *op.result_types])
        _require_end(after, scf.YieldOp, op.operand_types)
    elif isinstance(op, ExtFOp | TruncFOp):
        narrow, wide = (op.input.type, op.result.type)[:: 1 if isinstance(op, ExtFOp) else -1]
        fits = shape_of(narrow) == shape_of(wide) and bit_width(narrow) < bit_width(wide)
        require(fits, "must keep the shape, and change the width as its name says")
    elif isinstance(op, BitcastOp):
        elements = element_of(op.input.type), element_of(op.result.type)
        require(IndexType() not in elements, "cannot convert an index: that takes arith.index_cast")
    elif isinstance(op, ConstantOp) and isinstance(op.value, IntegerAttr) and op.value.type == IndexType():
        require(-(2**63) <= op.value.value.data < 2**63, "is an index, and must fit 64 bits")
    elif op.successors:
        taken = tuple(type for successor in op.successors for type in successor.arg_types)
        passed = op.operand_types[len(op.successors) > 1 :]
        require(op.name == "cf.switch" or passed == taken, "must pass what its successors take")
        require(all(successor.prev_block for successor in op.successors), "cannot branch to the entry block")
