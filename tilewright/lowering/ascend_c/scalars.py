"""`arith` on scalars, as C++ expressions with no undefined overflow."""

from itertools import cycle, islice

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IndexType, IntegerAttr, VectorType
from xdsl.ir import Operation

from tilewright.lowering.ascend_c.spelling import literal
from tilewright.lowering.ascend_c.writer import Writer, is_view
from tilewright.syntax.diagnostics import error_at

# `a`, `b` and `c` are the operands, `ua` the first as unsigned and `sa` as signed.
# `S` is the type of the operands, and `T` that of the result.
_EXPRESSIONS = {
    "andi": "{a} & {b}",
    "ori": "{a} | {b}",
    "xori": "{a} ^ {b}",
    "divsi": "{a} / {b}",
    "remsi": "{a} % {b}",
    "divui": "{ua} / {ub}",
    "remui": "{ua} % {ub}",
    "floordivsi": "{a} / {b} - ({a} % {b} != 0 && ({a} < 0) != ({b} < 0))",
    "ceildivsi": "{a} / {b} + ({a} % {b} != 0 && ({a} < 0) == ({b} < 0))",
    "ceildivui": "{ua} / {ub} + ({ua} % {ub} != 0)",
    "minsi": "{sa} < {sb} ? {a} : {b}",
    "maxsi": "{sa} > {sb} ? {a} : {b}",
    "minui": "{ua} < {ub} ? {a} : {b}",
    "maxui": "{ua} > {ub} ? {a} : {b}",
    "shli": "{ua} << {b}",
    "shrsi": "{T}({a}) >> {b}",
    "shrui": "{ua} >> {b}",
    "addf": "{a} + {b}",
    "subf": "{a} - {b}",
    "mulf": "{a} * {b}",
    "divf": "{a} / {b}",
    "negf": "-({a})",
    "maxnumf": "{a} > {b} || {b} != {b} ? {a} : {b}",
    "minnumf": "{a} < {b} || {b} != {b} ? {a} : {b}",
    # Of two zeros, the sum is the greater and the negated sum of the negations is the lesser.
    "maximumf": "{a} == 0 && {b} == 0 ? {T}({a} + {b}) : {a} > {b} || {a} != {a} ? {a} : {b}",
    "minimumf": "{a} == 0 && {b} == 0 ? {T}(-(-({a}) - {b})) : {a} < {b} || {a} != {a} ? {a} : {b}",
    "select": "{a} ? {b} : {c}",
    "bitcast": "__builtin_bit_cast({T}, {S}({a}))",
    **dict.fromkeys(("extsi", "trunci", "index_cast", "sitofp"), "{T}({sa})"),
    **dict.fromkeys(("extui", "index_castui"), "{T}({ua})"),
    **dict.fromkeys(("extf", "truncf", "fptosi"), "{T}({a})"),
}
_WRAPPING = {"addi": "+", "subi": "-", "muli": "*"}
_ORDERS = ("<", "<=", ">", ">=")
_INTEGER_PREDICATES = (
    "{a} == {b}",
    "{a} != {b}",
    *(f"{{sa}} {order} {{sb}}" for order in _ORDERS),
    *(f"{{ua}} {order} {{ub}}" for order in _ORDERS),
)
_ORDERED_PREDICATES = (
    "false",
    *(f"{{a}} {order} {{b}}" for order in ("==", ">", ">=", "<", "<=")),
    "{a} < {b} || {a} > {b}",
    "{a} == {a} && {b} == {b}",
)
# Each predicate that holds for NaN is the negation of one that does not.
_FLOAT_PREDICATES = (
    *_ORDERED_PREDICATES,
    *(f"!({_ORDERED_PREDICATES[n]})" for n in (6, 5, 4, 3, 2, 1, 7, 0)),
)


def _write_constant(out: Writer, op: Operation) -> None:
    value = op.properties["value"]
    result = op.results[0]
    if isinstance(value, DenseIntOrFPElementsAttr) and isinstance(result.type, VectorType):
        # A splat holds its one element once.
        counts = islice(cycle(value.get_values()), result.type.element_count())
        out.define(result, f"{{{', '.join(str(int(count) & 0xFFFF) for count in counts)}}}")
    elif isinstance(value, IntegerAttr | FloatAttr) and out.type_of(result):
        out.texts[result] = literal(value)
    else:
        raise error_at(op, f"cannot make a {result.type}: PTO has tiles in place of tensors")


def _pattern(op: Operation, source: str) -> str:
    name = op.name.removeprefix("arith.")
    if isinstance(predicate := op.properties.get("predicate"), IntegerAttr):
        return (_INTEGER_PREDICATES if name == "cmpi" else _FLOAT_PREDICATES)[predicate.value.data]
    if sign := _WRAPPING.get(name):
        if not isinstance(op.results[0].type, IndexType):
            wide = "uint64_t" if source == "int64_t" else "uint32_t"
            return f"{wide}({{a}}) {sign} {wide}({{b}})"
        literals = all(isinstance(each.owner, Operation) and not each.owner.operands for each in op.operands)
        return f"{{T}}({{a}}) {sign} {{b}}" if literals else f"{{a}} {sign} {{b}}"
    if name not in _EXPRESSIONS:
        raise error_at(op, "has no form in Ascend C++")
    return _EXPRESSIONS[name]


def write_arith(out: Writer, op: Operation) -> None:
    if op.name == "arith.constant":
        _write_constant(out, op)
        return
    result = op.results[0]
    source = out.type_of(op.operands[0])
    pattern = _pattern(op, source)
    if is_view(result):
        condition, *choices = op.operands
        for (type, name), *texts in zip(
            out.variables(result), *(out.passed(each, result) for each in choices)
        ):
            out.line(f"{type} {name} = {out.texts[condition]} ? {texts[0]} : {texts[1]};")
        return
    fields = {"T": out.type_of(result), "S": source}
    for key, text in zip("abc", (out.texts[operand] for operand in op.operands)):
        fields[key] = text
        fields[f"u{key}"] = text if source == "bool" else f"u{source.lstrip('u')}({text})"
        fields[f"s{key}"] = f"-int({text})" if source == "bool" else text
    if fields["T"] == "bool" and op.name.removeprefix("arith.") in (*_WRAPPING, "trunci", "index_cast"):
        pattern = f"({pattern.replace('{T}', '')}) & 1"
    out.define(result, pattern.format_map(fields))
