"""Flags, core ids and debugging aids in C++."""

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.lowering.ascend_c.spelling import string_literal
from tilewright.lowering.ascend_c.writer import Writer, write

_CORE_IDS = {
    pto.GetBlockIdxOp: "get_block_idx()",
    pto.GetBlockNumOp: "get_block_num()",
    pto.GetSubBlockIdxOp: "get_subblockid()",
    pto.GetSubBlockNumOp: "get_subblockdim()",
}


def _event(out: Writer, event: int | SSAValue) -> str:
    return str(event) if isinstance(event, int) else out.texts[event]


@write.register(pto.CoreIdOp)
def _core_id(op: pto.CoreIdOp, out: Writer) -> None:
    out.define(op.result, _CORE_IDS[type(op)])


@write.register
def _flag(op: pto.FlagOp, out: Writer) -> None:
    event = f"EVENT_ID{op.event}" if isinstance(op.event, int) else f"event_t({out.texts[op.event]})"
    out.call("set_flag" if op.SETS else "wait_flag", *op.route, event)


@write.register
def _barrier(op: pto.BarrierOp | pto.BarrierSyncOp | pto.TSyncOp, out: Writer) -> None:
    # The device's compiler refuses a barrier on a pipe that cannot need one.
    if not pto.finishes_in_order(out.arch, op.held_pipe):
        out.call("pipe_barrier", op.held_pipe)


@write.register
def _token(op: pto.BufferTokenOp, out: Writer) -> None:
    out.call(op.name.removeprefix("pto."), op.pipe, str(op.buf_id.value.data), str(op.mode.value.data))


def _between_cores(out: Writer, op: pto.CrossCoreOp, function: str, *arguments: str) -> None:
    statement = out.statement(function, *arguments)
    for line in (
        ("#if !defined(__CPU_SIM)", statement, "#endif")
        if pto.DEVICE_ONLY_ATTRIBUTE in op.attributes
        else (statement,)
    ):
        out.line(line)


@write.register
def _signal(op: pto.SyncSetOp, out: Writer) -> None:
    if out.arch == "a5":
        for offset in ("", f" + {pto.SECOND_VECTOR_CORE}")[: 1 + op.reaches_both_on_a5]:
            out.call("set_intra_block", op.pipe.data, _event(out, op.event) + offset)
    else:
        message = f"getFFTSMsg({op.ffts_mode.value.data}, {_event(out, op.event)})"
        _between_cores(out, op, "ffts_cross_core_sync", op.pipe.data, message)


@write.register
def _await_signal(op: pto.SyncWaitOp, out: Writer) -> None:
    if out.arch == "a5":
        out.call("wait_intra_block", op.pipe.data, _event(out, op.event))
    else:
        _between_cores(out, op, "wait_flag_dev", _event(out, op.event))


@write.register
def _set_signal_memory(op: pto.SetFFTsOp, out: Writer) -> None:
    out.line("#if !defined(__CPU_SIM)")
    out.call("set_ffts_base_addr", f"reinterpret_cast<uint64_t>({out.texts[op.ffts]})")
    out.line("#endif")


@write.register
def _declare_events(op: pto.DeclareEventIdArrayOp, out: Writer) -> None:
    out.line(f"int64_t {out.name(op.array, 'events')}[{op.array.type.data}] = {{}};")


@write.register
def _get_event(op: pto.EventIdArrayGetOp, out: Writer) -> None:
    out.define(op.result, f"{out.texts[op.array]}[{out.texts[op.index]}]")


@write.register
def _set_event(op: pto.EventIdArraySetOp, out: Writer) -> None:
    out.line(f"{out.texts[op.array]}[{out.texts[op.index]}] = {out.texts[op.value]};")


@write.register
def _print(op: pto.PrintOp, out: Writer) -> None:
    """The number is widened, and the format's length changed to match, as `printf` checks nothing."""
    is_float = isinstance(op.scalar.type, AnyFloat)
    number = f"{'float' if is_float else 'static_cast<long long>'}({out.texts[op.scalar]})"
    out.call("cce::printf", string_literal(op.format_with_length("" if is_float else "ll")), number)


@write.register
def _trap(op: pto.TrapOp, out: Writer) -> None:
    out.by_build(simulator="std::abort();", device="trap();")
