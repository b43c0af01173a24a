"""Our rewrites as sets of xDSL patterns, one for each pass. `docs/rewriting.md` gives their order."""

from collections.abc import Callable, Collection

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriterListener, RewritePattern

from tilewright.dialects import tt
from tilewright.lowering.linalg.functions import lower_function
from tilewright.lowering.linalg.passes import COMPUTE_AND_ASSERTIONS, MEMORY
from tilewright.rewriting import PatternSet
from tilewright.transforms.blockify.auto_blockify import blockify_patterns
from tilewright.transforms.canonicalization import FOLDS
from tilewright.transforms.numerics.expand_conversions import ExpandConversionsPass, conversion_patterns
from tilewright.transforms.numerics.expand_libdevice import LIBDEVICE
from tilewright.transforms.numerics.expand_math import ExpandMathPass, math_patterns
from tilewright.transforms.numerics.safe_integers import SAFE_INTEGERS
from tilewright.transforms.numerics.widen_narrow_floats import WIDEN_NARROW_FLOATS
from tilewright.transforms.pointers import refine, split
from tilewright.transforms.pointers.passes import RAISE_POINTERS

__all__ = [
    "auto_blockify",
    "compute_to_linalg",
    "expand_conversions",
    "expand_libdevice",
    "expand_math",
    "folds",
    "functions_to_func",
    "memory_to_memref",
    "raise_pointers",
    "refine_views",
    "safe_integers",
    "split_pointers",
    "widen_narrow_floats",
]


class _OncePerFunction(RewritePattern):
    """Applies patterns that share an analysis to a whole function, so that no other pattern outdates it."""

    def __init__(self, rewrite: Callable[[Operation, PatternRewriterListener], None]) -> None:
        self._rewrite = rewrite
        self._done: set[Operation] = set()

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, tt.FuncOp | func.FuncOp) and op not in self._done:
            self._done.add(op)
            self._rewrite(op, rewriter)
            rewriter.notify_op_modified(op)


def folds() -> PatternSet:
    return FOLDS


def raise_pointers() -> PatternSet:
    return RAISE_POINTERS


def auto_blockify(size: int) -> PatternSet:
    return blockify_patterns(size)


def split_pointers() -> PatternSet:
    return PatternSet(_OncePerFunction(split.split_pointers))


def refine_views() -> PatternSet:
    return PatternSet(_OncePerFunction(refine.refine_views))


def expand_libdevice() -> PatternSet:
    return LIBDEVICE


def safe_integers() -> PatternSet:
    return SAFE_INTEGERS


def widen_narrow_floats() -> PatternSet:
    return WIDEN_NARROW_FLOATS


def expand_conversions(keep: Collection[str] = ExpandConversionsPass.keep) -> PatternSet:
    return conversion_patterns(keep)


def expand_math(keep: Collection[str] = ExpandMathPass.keep) -> PatternSet:
    return math_patterns(keep)


def compute_to_linalg() -> PatternSet:
    return COMPUTE_AND_ASSERTIONS


def memory_to_memref() -> PatternSet:
    return MEMORY


def functions_to_func() -> PatternSet:
    return PatternSet(lower_function)
