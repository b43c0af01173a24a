"""Kinds of op that passes treat alike. `analysis.kinds` also knows which of upstream's ops have them."""

from pkgutil import resolve_name

from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait, OpTrait


class Elementwise(OpTrait):
    """Each element of a result follows from the same element of each operand, by one rule for all."""


class MovesElements(OpTrait):
    """Each element of a result is a copy of some element of an operand, whatever that holds."""


class Rearranges(MovesElements):
    """The one result repeats or reorders the elements of the one operand, in a way known at compile time."""


class HasFolds(HasCanonicalizationPatternsTrait):
    """Gives stock `canonicalize` the op's patterns. They are a layer above, and load when it first asks."""

    def get_patterns(self, op: type[Operation]) -> tuple[RewritePattern, ...]:
        return resolve_name("tilewright.transforms.canonicalization:patterns_of")(op)

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (resolve_name("tilewright.transforms.canonicalization:FOLDS"),)
