"""PTX's moves, comparisons and selections."""

from xdsl.dialects.builtin import IntegerType

from tilewright.dialects.tt.types import is_float
from tilewright.transforms.numerics.expression import Expr, where
from tilewright.transforms.numerics.ptx.floats import flushed
from tilewright.transforms.numerics.ptx.integers import LOGIC
from tilewright.transforms.numerics.ptx.registers import packed
from tilewright.transforms.numerics.ptx.step import FLOATS, INTEGERS, Rules, Step

RULES = Rules()

_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
_OF_FLOATS = {
    **{name: f"o{name}" for name in _RELATIONS},
    **{f"{name}u": f"u{name}" for name in _RELATIONS},
    "num": "ord",
    "nan": "uno",
}
_OF_SIGNED = {name: name if name in ("eq", "ne") else f"s{name}" for name in _RELATIONS}
_OF_UNSIGNED = {
    **{name: predicate.replace("s", "u") for name, predicate in _OF_SIGNED.items()},
    **{"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"},
}


@RULES.rule("mov", f"pred b8 {INTEGERS} {FLOATS}")
def _move(step: Step) -> None:
    step.write(*step.sources(step.type))


@RULES.rule("selp", f"{INTEGERS} {FLOATS}")
def _select(step: Step) -> None:
    a, b, condition = step.sources(step.type, step.type, "pred")
    step.write(where(condition, a, b))


@RULES.rule("slct", "s32 f32", type_count=2)
def _select_by_sign(step: Step) -> None:
    a, b, c = step.sources(step.types[0], step.types[0], step.type)
    step.write(where((flushed(step, c) if is_float(c.element) else c) >= 0, a, b))


def _comparisons(step: Step, *, with_complement: bool = False) -> list[Expr]:
    """One for each part of the operands."""
    of_floats = is_float(step.type.element)
    predicates = _OF_FLOATS if of_floats else _OF_SIGNED if step.type.signed else _OF_UNSIGNED
    if not (relation := step.take(*predicates)):
        raise step.refusal()
    logic = step.take(*LOGIC)
    results = []
    for a, b, *other in step.parts(2, *["pred"] * bool(logic)):
        if of_floats:
            a = flushed(step, a)
            b = flushed(step, b)
        holds = a.compare(predicates[relation], b)
        for result in (holds, ~holds) if with_complement else (holds,):
            results.append(LOGIC[logic](result, *other) if logic else result)
    return results


@RULES.rule("setp", f"{INTEGERS} {FLOATS}")
def _set_predicate(step: Step) -> None:
    step.write(*_comparisons(step, with_complement=step.type.parts == 1))


@RULES.rule("set", f"{INTEGERS} {FLOATS}", type_count=2)
def _set(step: Step) -> None:
    """True is 1.0 in a float, and all ones in an integer."""
    element = step.types[0].element
    results = _comparisons(step)
    if is_float(element):
        step.write(packed([where(holds, holds.like(1, element), 0) for holds in results]))
    else:
        step.write(packed([holds.to(IntegerType(step.types[0].width // len(results))) for holds in results]))
