"""Functions and control flow in C++."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import StringAttr, VectorType
from xdsl.ir import Attribute, Operation, Region, SSAValue

from tilewright.dialects import pto
from tilewright.lowering.ascend_c.scalars import write_arith
from tilewright.lowering.ascend_c.spelling import element_type, scalar_type
from tilewright.lowering.ascend_c.writer import Writer, is_on_chip, write
from tilewright.syntax.diagnostics import error_at

_Variables = list[list[tuple[str, str]]]


def _write_region(out: Writer, region: Region) -> Sequence[SSAValue]:
    """Gives what the region's terminator passes on."""
    for op in region.ops if region.blocks else ():
        if isinstance(op, scf.YieldOp | scf.ConditionOp | func.ReturnOp):
            return op.operands
        out.quote_source(op)
        if op.dialect_name() == "arith":
            write_arith(out, op)
        else:
            write(op, out)
    return ()


def _declare(out: Writer, targets: Sequence[SSAValue], initial: Sequence[SSAValue] = ()) -> _Variables:
    variables = [out.variables(target) for target in targets]
    for index, target in enumerate(targets):
        texts = [f" = {text}" for text in out.passed(initial[index], target)] if initial else None
        for number, (type, name) in enumerate(variables[index]):
            out.line(f"{type} {name}{texts[number] if texts else ''};")
    return variables


def _pass_on(
    out: Writer, sources: Sequence[SSAValue], targets: Sequence[SSAValue], variables: _Variables
) -> None:
    """Assign all at once: a variable that is both read and changed is saved first."""
    moves = [
        (type, name, text)
        for source, target, own in zip(sources, targets, variables)
        for (type, name), text in zip(own, out.passed(source, target))
        if name != text
    ]
    changed = {name for _, name, _ in moves}
    saved = {text: out.temporary(type, f"old_{text}", text) for type, _, text in moves if text in changed}
    for _, name, text in moves:
        out.line(f"{name} = {saved.get(text, text)};")


@write.register
def _for(op: scf.ForOp, out: Writer) -> None:
    counter, *carried = op.body.block.args
    variables = _declare(out, carried, op.iter_args)
    lower, upper, step = (out.texts[bound] for bound in (op.lb, op.ub, op.step))
    name = out.name(counter, "i")
    with out.braces(f"for ({out.type_of(counter)} {name} = {lower}; {name} < {upper}; {name} += {step})"):
        _pass_on(out, _write_region(out, op.body), carried, variables)
    for result, argument in zip(op.results, carried):
        out.alias(result, argument)


@write.register
def _while(op: scf.WhileOp, out: Writer) -> None:
    tested = op.before_region.block.args
    carried = op.after_region.block.args
    before = _declare(out, tested, op.arguments)
    after = _declare(out, carried)
    with out.braces("while (true)"):
        condition, *passed = _write_region(out, op.before_region)
        _pass_on(out, passed, carried, after)
        out.line(f"if (!{out.texts[condition]}) break;")
        _pass_on(out, _write_region(out, op.after_region), tested, before)
    for result, argument in zip(op.results, carried):
        out.alias(result, argument)


@write.register
def _if(op: scf.IfOp, out: Writer) -> None:
    variables = _declare(out, op.results)
    for heading, region in zip((f"if ({out.texts[op.cond]})", "else"), op.regions):
        if heading != "else" or op.results or (region.blocks and len(region.ops) > 1):
            with out.braces(heading):
                _pass_on(out, _write_region(out, region), op.results, variables)


@contextmanager
def _only_on(out: Writer, kind: str | None, sets_up: bool = True) -> Iterator[None]:
    """The source is compiled once for each kind of core."""
    macro = {"cube": "__DAV_CUBE__", "vector": "__DAV_VEC__"}.get(kind or "")
    if macro:
        out.line(f"#if defined({macro})")
    if kind == "vector" and sets_up:
        out.call("set_mask_norm")
        out.call("set_vector_mask", "-1", "-1")
    yield
    if macro:
        out.line(f"#endif  // {macro}")


@write.register
def _section(op: pto.SectionOp, out: Writer) -> None:
    computes = any(isinstance(inner, pto.Instruction) for inner in op.walk())
    with _only_on(out, pto.core_kind(op), computes), out.braces(""):
        _write_region(out, op.body)


@write.register
def _call(op: func.CallOp, out: Writer) -> None:
    name = op.callee.string_value()
    callee = out.origins.functions.get(name)
    parameters = callee.args if callee else op.arguments
    arguments = [text for pair in zip(op.arguments, parameters) for text in out.passed(*pair)]
    if len(op.results) == 1:
        out.define(op.results[0], f"{out.functions[name]}({', '.join(arguments)})")
        return
    for result in op.results:
        out.line(f"{out.type_of(result)} {out.name(result)}{{}};")
    out.call(out.functions[name], *arguments, *op.results)


def _plain_type(function: Operation, type: Attribute) -> str:
    if text := f"__gm__ {element_type(type)}*" if isinstance(type, pto.PtrType) else scalar_type(type):
        return text
    raise error_at(function, f"can have only scalars and pointers here, not {type}")


def write_function(out: Writer, function: func.FuncOp, is_entry: bool) -> None:
    """One result is returned. Several go to parameters, after the function's own."""
    name = out.functions[function.sym_name.data]
    results = [_plain_type(function, type) for type in function.function_type.outputs]
    if is_entry and results:
        raise error_at(function, "is a kernel, so it cannot return a value")
    result = results.pop() if len(results) == 1 else "void"
    if not function.body.blocks:
        types = [_plain_type(function, type) for type in function.function_type.inputs]
        out.line(f"AICORE {result} {name}({', '.join(types + [f'{type}&' for type in results])});")
        return
    parameters = [
        f"{type}{'&' * (is_on_chip(argument) or isinstance(argument.type, VectorType))} {variable}"
        for argument in function.args
        for type, variable in out.variables(argument)
    ]
    outputs = [out.names.fresh("result") for _ in results]
    parameters += [f"{type}& {output}" for type, output in zip(results, outputs)]
    linkage = "__global__ " if is_entry else "static " * (function.sym_visibility == StringAttr("private"))
    kind = pto.core_kind(function)
    with out.braces(f"{linkage}AICORE {result} {name}({', '.join(parameters)})"):
        with _only_on(out, kind):
            start = len(out.lines)
            for number, value in enumerate(_write_region(out, function.body)):
                out.line(f"{f'{outputs[number]} =' if outputs else 'return'} {out.texts[value]};")
            out.declare_aliases(start)
        if kind and result != "void":
            out.line("return {};")
