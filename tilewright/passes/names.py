"""Passes by their names, and pipelines in MLIR's textual form."""

import dataclasses
import re
from pkgutil import resolve_name

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ParameterListType, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from tilewright.errors import Error
from tilewright.universe import PASSES

BOOLEANS = {"true": True, "1": True, "false": False, "0": False}

# MLIR's general passes, and those of ours that do their work.
_STAND_INS = {
    "canonicalize": "tt-cleanup",
    "cse": "tt-cleanup",
    "remove-dead-values": "tt-cleanup",
    "reconcile-unrealized-casts": "reconcile-ptr-casts",
    "inline": "tt-inline",
}


def pass_names() -> list[str]:
    return [*PASSES, *_STAND_INS]


def pass_class(name: str) -> type[ModulePass]:
    if name in _STAND_INS:
        ours = pass_class(_STAND_INS[name])
        return type(ours.__name__, (ours,), {"name": name, "__doc__": ours.__doc__})
    if name not in PASSES:
        raise Error(f"there is no pass '{name}'")
    return resolve_name(f"tilewright.{PASSES[name]}")


def _option_defaults(kind: type[ModulePass]) -> dict[str, object]:
    return {field.name.replace("_", "-"): field.default for field in dataclasses.fields(kind)}


def spelled_defaults(kind: type[ModulePass]) -> dict[str, str]:
    """The options of a pass, with their defaults as a command line writes them."""
    return {
        name: ",".join(value) if isinstance(value, tuple) else str(value).lower()
        for name, value in _option_defaults(kind).items()
    }


def _configured(spec: ArgSpec) -> ModulePass:
    kind = pass_class(spec.name)
    defaults = _option_defaults(kind)
    options: dict[str, ParameterListType] = {}
    for name, values in spec.parameters.items():
        if name not in defaults:
            raise Error(f"{spec.name} has no option '{name}'; it has {', '.join(defaults) or 'none'}")
        # A boolean is set by its name alone, and by 1.
        spelled = ",".join(map(str, values)).lower() or "true"
        is_boolean = isinstance(defaults[name], bool) and spelled in BOOLEANS
        options[name] = (BOOLEANS[spelled],) if is_boolean else values
    try:
        return kind.from_spec(ArgSpec(kind.name, options))
    except ValueError:
        raise Error(f"an option has a value of the wrong type in {spec}") from None


def named_passes(text: str) -> list[ModulePass]:
    """The passes of a pipeline such as `tt-inline,tt-expand-math{keep=exp}`."""
    # Every pass works on the whole module, so anchors say nothing.
    bare = re.sub(r"[\w.]+\(|\)", "", text)
    compact = re.sub(r"\s*([,{}])\s*", r"\1", bare).strip()
    try:
        return [_configured(spec) for spec in parse_pipeline(compact)]
    except ArgSpecParseError:
        raise Error(f"cannot read the passes and options in '{text}'") from None
