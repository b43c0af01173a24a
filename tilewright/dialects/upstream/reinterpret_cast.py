"""`memref.reinterpret_cast`, which xDSL refuses on an unranked memref or with a size that only the type fixes."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, UnrankedMemRefType
from xdsl.dialects.utils import verify_dynamic_index_list

from tilewright.dialects.forms import require


class ReinterpretCastOp(memref.ReinterpretCastOp):
    def verify_(self) -> None:
        require(isinstance(self.source.type, MemRefType | UnrankedMemRefType), "takes a memref")
        require(len(self.results) == 1 and isinstance(self.result.type, MemRefType), "gives a ranked memref")
        for part in ("offsets", "sizes", "strides"):
            static = getattr(self, f"static_{part}").get_values()
            verify_dynamic_index_list(static, getattr(self, part), DYNAMIC_INDEX, f" in the {part}")
        sizes, shape = self.static_sizes.get_values(), self.result.type.get_shape()
        agree = len(sizes) == len(shape) and all(size in (own, DYNAMIC_INDEX) for size, own in zip(sizes, shape))
        require(agree, "has sizes that are not those of its result")
