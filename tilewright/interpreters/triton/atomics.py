"""Atomic accesses. One program runs at a time, so only elements that collide need care."""

import numpy as np
from xdsl.ir import Operation

from tilewright.dialects import tt, tts
from tilewright.dialects.tt.keywords import ORDERINGS
from tilewright.dtypes import FLOATS
from tilewright.interpreters.triton.elementwise import FLOAT_ACTIONS, INTEGER_ACTIONS
from tilewright.interpreters.triton.machine import Machine, Rules
from tilewright.interpreters.triton.memory_access import Access, Ordering, Targets
from tilewright.interpreters.triton.values import Action, Value, dtype_of, result_dtype, unsigned
from tilewright.syntax.diagnostics import error_at

RULES = Rules()

_UPDATES: dict[str, Action] = {
    "exch": lambda old, x: x,
    "inc": lambda old, x: (old + 1) * (unsigned(old) < unsigned(x)),
    "dec": lambda old, x: np.where((old == 0) | (unsigned(old) > unsigned(x)), x, old - 1),
    "umax": INTEGER_ACTIONS["arith.maxui"],
    "umin": INTEGER_ACTIONS["arith.minui"],
    "max": INTEGER_ACTIONS["arith.maxsi"],
    "min": INTEGER_ACTIONS["arith.minsi"],
    **{kind: INTEGER_ACTIONS[f"arith.{kind}i"] for kind in ("add", "and", "or", "xor")},
}
_FLOAT_UPDATES: dict[str, Action] = {
    "exch": _UPDATES["exch"],
    "add": np.add,
    "fadd": np.add,
    "max": FLOAT_ACTIONS["arith.maxnumf"],
    "min": FLOAT_ACTIONS["arith.minnumf"],
}


def update_of(op: Operation, kind: str, dtype: np.dtype) -> Action:
    updates = _FLOAT_UPDATES if dtype in FLOATS.values() else _UPDATES
    if kind not in updates:
        raise error_at(op, f"cannot apply '{kind}' to {dtype}")
    return updates[kind]


def _swap_if_equal(old: Value, expected: Value, new: Value) -> Value:
    return np.where(unsigned(old) == unsigned(expected), new, old)


def _ordering(op: Value) -> Ordering:
    if isinstance(op, tts.AtomicRMWOp | tt.AtomicRMWOp) and op.kind == "fadd":
        # Sums of floats are accumulators, never flags: to let them order programs would hide races.
        return Ordering(acquires=False, releases=False)
    name = "acq_rel" if op.dialect_name() == "tts" else ORDERINGS.name_of(op.sem)
    return Ordering(acquires=name in ("acquire", "acq_rel"), releases=name in ("release", "acq_rel"))


def _updating(op: Operation, machine: Machine, update: Action, count: int) -> Action:
    """For an op that takes a view or pointers, `count` values and perhaps a mask."""
    dtype = dtype_of(op.operands[1].type, op)
    ordering = _ordering(op)

    def action(target: Value, *operands: Value) -> Value:
        targets = target if isinstance(target, Targets) else Targets(target, *operands[count:])
        return Access(op, machine, targets, dtype, "atomic update").update(update, operands[:count], ordering)

    return action


@RULES.of("tt.atomic_rmw", "tts.atomic_rmw")
def _read_modify_write(op: tt.AtomicRMWOp | tts.AtomicRMWOp, machine: Machine) -> Action:
    return _updating(op, machine, update_of(op, op.kind, result_dtype(op)), 1)


@RULES.of("tt.atomic_cas", "tts.atomic_cas")
def _compare_and_swap(op: tt.AtomicCASOp | tts.AtomicCASOp, machine: Machine) -> Action:
    return _updating(op, machine, _swap_if_equal, 2)


@RULES.of("tt.atomic_store")
def _store(op: tt.AtomicStoreOp, machine: Machine) -> Action:
    return _updating(op, machine, _UPDATES["exch"], 1)


@RULES.of("tt.atomic_load")
def loading(op: tt.AtomicLoadOp | tt.AtomicPollOp, machine: Machine) -> Action:
    loaded = op.expected if isinstance(op, tt.AtomicPollOp) else op.result
    dtype = dtype_of(loaded.type, op)
    ordering = _ordering(op)
    return lambda *parts: Access(op, machine, Targets(*parts), dtype, "atomic load").load(None, ordering)
