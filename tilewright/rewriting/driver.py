"""The one driver: xDSL's pattern walker, shown only the ops that some pattern is for."""

from typing import cast

from xdsl.ir import Block, Operation, Region
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.utils.worklist import Worklist

from tilewright.analysis.flow import operations
from tilewright.errors import Error
from tilewright.rewriting.patterns import PatternSet


class _Refusal(BaseException):
    """Carries an error past the walker, which would print the whole module into any `Exception`."""


class _Refusing(RewritePattern):
    def __init__(self, patterns: PatternSet) -> None:
        self._patterns = patterns

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        try:
            self._patterns.match_and_rewrite(op, rewriter)
        except Error as error:
            raise _Refusal(error) from None


class _Candidates(Worklist[Operation]):
    def __init__(self, patterns: PatternSet) -> None:
        super().__init__()
        self.rewrites_for = patterns.rewrites_for

    def push(self, item: Operation) -> None:
        if self.rewrites_for(type(item)):
            super().push(item)


class _Walker(PatternRewriteWalker):
    def __init__(self, patterns: PatternSet, repeatedly: bool) -> None:
        super().__init__(_Refusing(patterns), apply_recursively=repeatedly)
        self._patterns = patterns
        self._worklist = _Candidates(patterns)

    def _populate_worklist(self, op: Operation | Region | Block) -> None:
        assert isinstance(op, Region)
        ops = operations(op)
        kinds = set(filter(self._patterns.rewrites_for, set(map(type, ops))))
        for inner in reversed([inner for inner in ops if type(inner) in kinds]):
            self._worklist.push(inner)


def apply_patterns(
    root: Operation,
    *patterns: RewritePattern,
    repeatedly: bool = False,
    listener: PatternRewriterListener | None = None,
) -> bool:
    """Offer each op inside `root` to `patterns`, in program order. Return whether anything changed.

    With `repeatedly`, new and changed ops are offered too, until no pattern applies.
    """
    # A set that comes alone keeps the dispatch table of its earlier runs.
    is_one_set = len(patterns) == 1 and isinstance(patterns[0], PatternSet)
    walker = _Walker(cast(PatternSet, patterns[0]) if is_one_set else PatternSet(*patterns), repeatedly)
    if listener is not None:
        walker.listener = listener
    try:
        return any([walker.rewrite_region(region) for region in root.regions])
    except _Refusal as refusal:
        raise refusal.args[0] from None
