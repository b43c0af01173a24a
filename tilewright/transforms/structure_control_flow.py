"""Turning `cf` branches and early returns into `scf.if`, without copying any block.

Blocks are moved, from the entry on, to the end of one growing block. A conditional branch becomes an
`scf.if`, and each side goes on for as long as it alone leads to the next block. What is then left are
*jumps*, which the `scf.if` yields: to the blocks that other paths lead to as well, and out of the region. A
block is placed as soon as all edges to it have been gathered, behind a test if the same path may also jump
elsewhere.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, ModuleOp, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import operations, terminator
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of
from tilewright.limits import MAX_NESTING
from tilewright.rewriting import TileBuilder
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.undefined import zeros


class _Jump(NamedTuple):
    arguments: Sequence[SSAValue]
    edges: int = 1
    """How many edges of the graph it stands for."""
    taken: SSAValue | None = None
    """Whether this jump is the one taken. The only jump of a path needs no flag."""


_Jumps = dict[Block | None, _Jump]
"""By target. `None` is the way out of the region."""


def _placeholder(b: TileBuilder, type: Attribute, branch: Operation) -> SSAValue:
    """A value for an argument of a jump that is not taken."""
    element = element_of(type)
    pointee = element.pointee if isinstance(element, tt.PointerType) else None
    if isinstance(element, IntegerType | IndexType | AnyFloat) or isinstance(pointee, IntegerType | AnyFloat):
        return zeros(b, type)
    raise error_at(branch, f"cannot be structured: only some of its paths pass on a {type}")


class _Structurer:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._entry = region.blocks[0]
        self._edges_to: Counter[Block | None] = Counter()
        self._exit: Operation | None = None
        pending = [self._entry]
        while pending:
            for successor in terminator(pending.pop()).successors:
                self._edges_to[successor] += 1
                if self._edges_to[successor] == 1 and successor is not self._entry:
                    pending.append(successor)

    def run(self) -> None:
        old_blocks = list(self._region.blocks)
        body = Block()
        for argument in self._entry.args:
            argument.replace_all_uses_with(body.insert_arg(argument.type, len(body.args), argument.location))
        jumps = self._follow(body, self._place(body, self._entry, body.args, 0), 0)
        if stuck := [target for target in jumps if target is not None]:
            raise error_at(terminator(stuck[0]), "is in a loop of branches; write it as scf.for or scf.while")
        assert self._exit is not None
        end = self._exit.clone()
        end.operands = jumps[None].arguments
        body.add_op(end)
        for block in old_blocks:
            self._region.detach_block(block).drop_all_references()
        self._region.add_block(body)

    def _follow(self, into: Block, jumps: _Jumps, depth: int) -> _Jumps:
        """Place every block that only `jumps` lead to."""
        while ready := [to for to, jump in jumps.items() if to and jump.edges == self._edges_to[to]]:
            target = ready[0]
            jump = jumps.pop(target)
            if not jumps:
                jumps = self._place(into, target, jump.arguments, depth)
                continue
            assert jump.taken is not None
            sides: list[_Jumps] = [{target: jump._replace(taken=None)}, jumps]
            jumps = self._fork(into, terminator(target), jump.taken, sides, depth)
        return jumps

    def _place(self, into: Block, block: Block, arguments: Sequence[SSAValue], depth: int) -> _Jumps:
        for argument, value in zip(block.args, arguments, strict=True):
            argument.replace_all_uses_with(value)
        *ops, end = block.ops
        into.add_ops(block.detach_op(op) for op in ops)
        if isinstance(end, cf.BranchOp):
            return {end.successor: _Jump(end.arguments)}
        if isinstance(end, cf.ConditionalBranchOp):
            edges = (end.then_block, end.then_arguments), (end.else_block, end.else_arguments)
            return self._fork(into, end, end.cond, [{to: _Jump(values)} for to, values in edges], depth)
        if end.successors:
            raise error_at(end, "is not supported; use cf.cond_br or scf.if")
        self._exit = end
        return {None: _Jump(tuple(end.operands))}

    def _fork(
        self, into: Block, branch: Operation, condition: SSAValue, sides: list[_Jumps], depth: int
    ) -> _Jumps:
        """An `scf.if` that follows either set of jumps, and yields the jumps that are left."""
        if depth >= MAX_NESTING:
            raise error_at(branch, f"is inside {MAX_NESTING} other branches or early returns, the limit")
        blocks = [Block(), Block()]
        sides = [self._follow(block, jumps, depth + 1) for block, jumps in zip(blocks, sides)]
        targets = sides[0] | sides[1]
        builder = TileBuilder(branch)
        for block, jumps in zip(blocks, sides):
            b = builder.at_end(block)
            b.insert(scf.YieldOp(*_yielded(b, jumps, targets, branch)))
        types = terminator(blocks[0]).operand_types
        results = iter(
            builder.at_end(into).insert(scf.IfOp(condition, types, [blocks[0]], [blocks[1]])).results
        )
        return {
            target: _Jump(
                [next(results) for _ in jump.arguments],
                sum(side[target].edges for side in sides if target in side),
                next(results) if len(targets) > 1 else None,
            )
            for target, jump in targets.items()
        }


def _yielded(b: TileBuilder, jumps: _Jumps, targets: _Jumps, branch: Operation) -> list[SSAValue]:
    """For each of `targets`: its arguments and then, if there are several, whether `jumps` go there."""
    values: list[SSAValue] = []
    for target, model in targets.items():
        jump = jumps.get(target)
        values += jump.arguments if jump else [_placeholder(b, v.type, branch) for v in model.arguments]
        if len(targets) > 1:
            values.append((jump and jump.taken) or b.constant(int(jump is not None), i1))
    return values


def structure_control_flow(root: Operation) -> None:
    """Leave every region inside `root` with at most one block."""
    for op in reversed(operations(root)):
        for region in op.regions:
            if region.first_block is not region.last_block:
                _Structurer(region).run()


@dataclass(frozen=True)
class StructureControlFlowPass(ModulePass):
    """Turn `cf` branches and early returns into `scf.if`.

    ```mlir
      cf.cond_br %done, ^exit, ^work
    ^exit:
      tt.return
    ^work:
      tt.store %p, %x : !tt.ptr<i32>
      tt.return
    // becomes
      scf.if %done {
      } else {
        tt.store %p, %x : !tt.ptr<i32>
      }
      tt.return
    ```
    """

    name = "tt-structure-control-flow"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        structure_control_flow(op)
