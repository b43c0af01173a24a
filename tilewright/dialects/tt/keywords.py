"""Triton's enumerations, with the numbers that its generic form prints."""

from itertools import count

from tilewright.dialects.forms import Keywords

GRID_AXES = Keywords("grid axis", "x y z", count())
CACHE_MODIFIERS = Keywords("cache modifier", "none ca cg wb cs wt cv", count(1))
EVICTION_POLICIES = Keywords("policy of eviction", "evict_normal evict_first evict_last", count(1))
PADDINGS = Keywords("padding", "zero nan", count(1))
RMW_KINDS = Keywords("kind of atomic", "and or xor add fadd max min umax umin exch", count(1))
REDUCE_KINDS = Keywords("kind of reduction", "add min max inc dec and or xor", count(1))
ORDERINGS = Keywords("memory ordering", "relaxed acquire release acq_rel", count(1))
SCOPES = Keywords("memory scope", "gpu cta sys", count(1))
ROUNDINGS = Keywords("rounding mode", "rtz rtne", count())
NAN_RULES = Keywords("rule for NaN", "none all", (0, 0xFFFF))
PRECISIONS = Keywords("precision", "tf32 tf32x3 ieee bf16x3 bf16x6", count())
SCALED_FORMATS = Keywords("scaled format", "e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16", count())
