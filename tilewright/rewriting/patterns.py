"""xDSL rewrite patterns from plain functions, and sets of patterns that dispatch on the type of the op."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import OpTrait

from tilewright.analysis.kinds import has_trait
from tilewright.errors import CompileError
from tilewright.rewriting.builder import TileBuilder
from tilewright.rewriting.edits import erase, pass_on_attributes
from tilewright.syntax.diagnostics import error_at

Kind = type[Operation] | type[OpTrait]

Rewritten = Operation | SSAValue | Sequence[SSAValue] | None
"""What takes the place of an op: values, or a new op's results. The op itself means that it has been changed
in place, and `None` that nothing has changed."""


def _is_of_kind(op_type: type[Operation], kind: Kind) -> bool:
    if issubclass(kind, OpTrait):
        return has_trait(op_type, kind)  # type: ignore[arg-type]
    # By name too: `dialects.upstream` has wider classes for some of xDSL's ops.
    return issubclass(op_type, kind) or op_type.name == getattr(kind, "name", None)


@dataclass(frozen=True)
class Pattern(RewritePattern):
    """What `rewrites` makes of a function."""

    kinds: tuple[Kind, ...]
    function: Callable[..., Rewritten]
    _is_for: dict[type[Operation], bool] = field(default_factory=dict, compare=False, repr=False)

    def given(self, **arguments: Any) -> "Pattern":
        """The pattern with the function's further arguments filled in: options, or an analysis."""
        return replace(self, function=partial(self.function, **arguments))

    def keeping_attributes(self) -> "Pattern":
        """The pattern, which then gives the extra attributes of an op to the last op of its expansion."""

        def expand(b: TileBuilder, op: Operation, **arguments: Any) -> Rewritten:
            older = op.prev_op
            outcome = self.function(b, op, **arguments)
            new = outcome.owner if isinstance(outcome, SSAValue) else outcome
            if isinstance(new, Operation) and new is not older and (new is op.prev_op or new.parent is None):
                pass_on_attributes(op, new)
            return outcome

        return replace(self, function=expand)

    def is_for(self, op_type: type[Operation]) -> bool:
        if op_type not in self._is_for:
            self._is_for[op_type] = any(_is_of_kind(op_type, kind) for kind in self.kinds)
        return self._is_for[op_type]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if self.is_for(type(op)):
            self.rewrite(op, rewriter)

    def rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        """Apply the function to `op`, which is of one of the kinds."""
        built: list[Operation] = []
        b = TileBuilder(op, rewriter, built)
        try:
            outcome = self.function(b, op)
        except CompileError as error:
            raise (error if error.position else error_at(op, error.reason)) from None
        if outcome is None:
            for leftover in reversed(built):
                erase(leftover)
            return
        if outcome is op:
            rewriter.notify_op_modified(op)
        elif isinstance(outcome, Operation):
            b.replace(op, *(outcome if outcome.parent else b.insert(outcome)).results)
        elif isinstance(outcome, SSAValue):
            b.replace(op, outcome)
        elif outcome or any(result.uses for result in op.results):
            b.replace(op, *outcome)
        else:
            b.erase(op)
        # The walker's worklist is a stack, so this has it take the new ops in program order.
        for new in reversed(built):
            if new.parent is not None:
                rewriter.handle_operation_insertion(new)


def rewrites(*kinds: Kind) -> Callable[[Callable[..., Rewritten]], Pattern]:
    """Make a pattern of `function(builder, op)`, for the ops that have one of these classes or traits."""
    if not kinds or not all(isinstance(k, type) and issubclass(k, Operation | OpTrait) for k in kinds):
        raise TypeError("`rewrites` takes classes of ops or of traits, as in `@rewrites(tt.LoadOp)`")
    return partial(Pattern, kinds)


def _rewrite_with_locations(pattern: RewritePattern, op: Operation, rewriter: PatternRewriter) -> None:
    """Apply a pattern that is not the kit's. What it inserts with no location gets that of `op`."""

    def locate(inserted: Operation) -> None:
        for new in inserted.walk():
            if isinstance(new.location, UnknownLoc):
                new.location = op.location

    rewriter.operation_insertion_handler.append(locate)
    try:
        pattern.match_and_rewrite(op, rewriter)
    finally:
        rewriter.operation_insertion_handler.remove(locate)


_Rewrite = Callable[[Operation, PatternRewriter], None]


class PatternSet(RewritePattern):
    """Any xDSL patterns, as one. Those for an op's type are tried in order, until one changes something."""

    def __init__(self, *patterns: RewritePattern) -> None:
        nested = (pattern if isinstance(pattern, PatternSet) else [pattern] for pattern in patterns)
        self._patterns = [pattern for each in nested for pattern in each]
        self._by_op_type: dict[type[Operation], list[_Rewrite]] = {}

    def __iter__(self) -> Iterator[RewritePattern]:
        return iter(self._patterns)

    def rewrites_for(self, op_type: type[Operation]) -> list[_Rewrite]:
        found = self._by_op_type.get(op_type)
        if found is None:
            found = self._by_op_type[op_type] = [
                each.rewrite if isinstance(each, Pattern) else partial(_rewrite_with_locations, each)
                for each in self._patterns
                if not isinstance(each, Pattern) or each.is_for(op_type)
            ]
        return found

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for rewrite in self.rewrites_for(type(op)):
            rewrite(op, rewriter)
            if rewriter.has_done_action:
                return
