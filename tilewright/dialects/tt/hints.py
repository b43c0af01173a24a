"""Triton's hints as discardable attributes, which any op of any dialect can carry."""

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation

from tilewright.dialects.tt.keywords import CACHE_MODIFIERS, EVICTION_POLICIES, ORDERINGS, PRECISIONS, SCOPES
from tilewright.dialects.tt.types import CachePolicyAttr

_PREFIX = "triton."
_KEYWORD_PROPERTIES = {
    "cache": ("cache_modifier", CACHE_MODIFIERS),
    "evict": ("eviction_policy", EVICTION_POLICIES),
    "sem": ("sem", ORDERINGS),
    "scope": ("scope", SCOPES),
    "inputPrecision": ("input_precision", PRECISIONS),
}
_DEFAULTS = {
    "cache_modifier": "none",
    "eviction_policy": "evict_normal",
    "sem": "acq_rel",
    "scope": "gpu",
    "input_precision": "ieee",
}


def default_hints(*names: str) -> dict[str, Attribute]:
    """What an op means that does not carry these hints."""
    return {_PREFIX + name: StringAttr(_DEFAULTS[name]) for name in names}


def hints_of(op: Operation) -> dict[str, Attribute]:
    """The hints among the properties of a `tt` op, but for those at their defaults."""
    words = {
        name: keywords.name_of(number)
        for key, (name, keywords) in _KEYWORD_PROPERTIES.items()
        if isinstance(number := op.properties.get(key), IntegerAttr)
    }
    if isinstance(policy := op.properties.get("cachePolicy"), CachePolicyAttr):
        words |= policy.settings
    hints: dict[str, Attribute] = {
        _PREFIX + name: StringAttr(word) for name, word in words.items() if word != _DEFAULTS.get(name)
    }
    if isinstance(terms := op.properties.get("maxNumImpreciseAcc"), IntegerAttr) and terms.value.data:
        hints[_PREFIX + "max_num_imprecise_acc"] = terms
    return hints
