"""Writing small `tt` kernels as Python expressions, with Triton's broadcasting, without needing Triton."""

import numpy as np


def type_text(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>" if shape else element


def _element(spelling):
    return f"!tt.ptr<{_element(spelling[1:])}>" if spelling.startswith("*") else spelling


def _operator(name, swapped=False):
    def apply(self, other):
        return self.sketch.binary(name, *((other, self) if swapped else (self, other)))

    return apply


class Value:
    def __init__(self, sketch, name, shape, element):
        self.sketch, self.name, self.shape, self.element = sketch, name, tuple(shape), element
        self.type = type_text(shape, element)

    def __str__(self):
        return self.name

    __add__, __radd__ = _operator("addi"), _operator("addi", True)
    __sub__, __rsub__ = _operator("subi"), _operator("subi", True)
    __mul__, __rmul__ = _operator("muli"), _operator("muli", True)
    __floordiv__, __rfloordiv__ = _operator("divsi"), _operator("divsi", True)
    __mod__ = _operator("remsi")
    __and__, __or__, __xor__ = _operator("andi"), _operator("ori"), _operator("xori")
    __lshift__, __rshift__ = _operator("shli"), _operator("shrsi")
    __lt__, __le__ = _operator("cmpi slt,"), _operator("cmpi sle,")
    __gt__, __ge__ = _operator("cmpi sgt,"), _operator("cmpi sge,")

    def __invert__(self):
        return self ^ 1

    def compare(self, predicate, other):
        return self.sketch.binary(f"cmpi {predicate},", self, other)

    def __getitem__(self, index):
        value = self
        for axis in (axis for axis, part in enumerate(index) if part is None):
            shape = (*value.shape[:axis], 1, *value.shape[axis:])
            value = value.apply(f"tt.expand_dims {value} {{axis = {axis} : i32}}", shape)
        return value

    def apply(self, text, shape=None, element=None, arrow="->"):
        shape, element = self.shape if shape is None else shape, element or self.element
        return self.sketch.op(f"{text} : {self.type} {arrow} {type_text(shape, element)}", shape, element)

    def cast(self, op, element):
        arrow = "to" if op.startswith("arith") else "->"
        return self.apply(f"{op} {self}", element=_element(element), arrow=arrow)

    def wide(self):
        return self.cast("arith.extsi", "i64")

    def broadcast(self, shape):
        if self.shape == tuple(shape):
            return self
        return self.apply(f"{'tt.broadcast' if self.shape else 'tt.splat'} {self}", shape)

    def reshape(self, *shape):
        return self.apply(f"tt.reshape {self}", shape)

    def permute(self, *order):
        listed = ", ".join(map(str, order))
        return self.apply(f"tt.trans {self} {{order = array<i32: {listed}>}}", [self.shape[a] for a in order])

    def fold(self, op, axis, scan=False):
        """A reduction or a scan whose body is one arith op."""
        body = lambda left, right: [self.sketch.binary(op, left, right)]  # noqa: E731
        return self.sketch.combine([self], axis, body, reverse=False if scan else None)[0]


class Sketch:
    """A kernel in the making. Its parameters, such as `x="*f32"` or `n="i32"`, become attributes."""

    def __init__(self, **parameters):
        self.lines, self._count = [], 0
        self.parameters = [Value(self, f"%{name}", (), _element(type)) for name, type in parameters.items()]
        self.__dict__.update(zip(parameters, self.parameters))

    def text(self):
        signature = _declarations(self.parameters)
        return "\n".join([f"tt.func public @kernel({signature}) {{", *self.lines, "tt.return", "}", ""])

    def fresh(self, shape, element):
        self._count += 1
        return Value(self, f"%v{self._count}", shape, element)

    def op(self, text, shape, element):
        value = self.fresh(shape, element)
        self.lines.append(f"{value} = {text}")
        return value

    def constant(self, number, element="i32"):
        if isinstance(number, Value):
            return number
        return self.op(
            f"arith.constant {float(number) if element[0] == 'f' else number} : {element}", (), element
        )

    def pid(self, axis="x"):
        return self.op(f"tt.get_program_id {axis} : i32", (), "i32")

    def arange(self, size):
        return self.op(
            f"tt.make_range {{end = {size} : i32, start = 0 : i32}} : tensor<{size}xi32>", (size,), "i32"
        )

    def _together(self, *values):
        shape = np.broadcast_shapes(*(value.shape for value in values))
        return [value.broadcast(shape) for value in values]

    def _alike(self, left, right):
        element = (
            (left if isinstance(left, Value) else right).element
            if Value in (type(left), type(right))
            else "i32"
        )
        element = "i32" if element.startswith("!") else element
        return self.constant(left, element), self.constant(right, element)

    def binary(self, name, left, right):
        left, right = self._together(*self._alike(left, right))
        if left.element.startswith("!"):
            return self.op(f"tt.addptr {left}, {right} : {left.type}, {right.type}", left.shape, left.element)
        element = "i1" if name.startswith("cmp") else left.element
        return self.op(f"arith.{name} {left}, {right} : {left.type}", left.shape, element)

    def where(self, condition, left, right):
        left, right = self._together(*self._alike(left, right))
        if condition.shape:
            condition, left, right = self._together(condition, left, right)
        types = f"{condition.type}, {left.type}" if condition.shape else left.type
        return self.op(f"arith.select {condition}, {left}, {right} : {types}", left.shape, left.element)

    def _operands(self, pointer, *values):
        return ", ".join(map(str, [pointer, *(v.broadcast(pointer.shape) for v in values if v is not None)]))

    def load(self, pointer, mask=None, other=None, attributes=""):
        pointee = pointer.element[len("!tt.ptr<") : -1]
        other = None if other is None else self.constant(other, pointee)
        text = f"tt.load {self._operands(pointer, mask, other)} {attributes} : {pointer.type}"
        return self.op(text, pointer.shape, pointee)

    def store(self, pointer, value, mask=None):
        value = self.constant(value, pointer.element[len("!tt.ptr<") : -1])
        self.lines.append(f"tt.store {self._operands(pointer, value, mask)} : {pointer.type}")

    def atomic(self, kind, pointer, value, mask=None, ordering="acq_rel, gpu"):
        value = self.constant(value).broadcast(pointer.shape)
        types = ", ".join([pointer.type, value.type, *[type_text(pointer.shape, "i1")] * (mask is not None)])
        text = f"tt.atomic_rmw {kind}, {ordering}, {self._operands(pointer, value, mask)}"
        return self.op(f"{text} : ({types}) -> {value.type}", value.shape, value.element)

    def compare_and_swap(self, pointer, expected, value, ordering="acq_rel, gpu"):
        operands = self._operands(pointer, self.constant(expected), self.constant(value))
        type = type_text(pointer.shape, "i32")
        return self.op(
            f"tt.atomic_cas {ordering}, {operands} : ({pointer.type}, {type}, {type}) -> {type}",
            pointer.shape,
            "i32",
        )

    def _like(self, values):
        return [self.fresh(value.shape, value.element) for value in values]

    def _end_block(self, head, values):
        values = [self.constant(value) for value in values] if isinstance(values, (list, tuple)) else []
        self.lines.append(f"{head} {_names(values)} : {_types(values)}" if values else head)
        return values

    def _close(self, at, head, like):
        results = self._like(like)
        self.lines[at] = f"{_names(results)} = {head}" if results else head
        self.lines.append("}")
        return results

    def _open(self):
        self.lines.append("")
        return len(self.lines) - 1

    def loop(self, count, initial, body, start=0, step=1):
        """`body(i, *carried)` returns the list of the next carried values."""
        element = count.element if isinstance(count, Value) else "i32"
        bounds = [self.constant(bound, element) for bound in (start, count, step)]
        at, index, carried = self._open(), self.fresh((), element), self._like(initial)
        self._end_block("scf.yield", body(index, *carried))
        head = "scf.for {} = {} to {} step {}".format(index, *bounds)
        if initial:
            head += f" iter_args({_pairs(carried, initial)}) -> ({_types(initial)})"
        return self._close(at, f"{head} : {element} {{", initial)

    def repeat(self, initial, condition, body):
        at, tested, carried = self._open(), self._like(initial), self._like(initial)
        self._end_block(f"scf.condition({condition(*tested)})", tested)
        self.lines.append(f"}} do {{\n^bb0({_declarations(carried)}):")
        self._end_block("scf.yield", body(*carried))
        types = _types(initial)
        return self._close(at, f"scf.while ({_pairs(tested, initial)}) : ({types}) -> ({types}) {{", initial)

    def combine(self, tiles, axis, body, reverse=None):
        """A reduction or, if it has a direction, a scan."""
        shape = tiles[0].shape
        kind, direction = "scan", f", reverse = {reverse}".lower()
        if reverse is None:
            kind, direction, shape = "reduce", "", shape[:axis] + shape[axis + 1 :]
        results = [self.fresh(shape, tile.element) for tile in tiles]
        arguments = [self.fresh((), tile.element) for tile in tiles * 2]
        head = f'{_names(results)} = "tt.{kind}"({_names(tiles)}) <{{axis = {axis} : i32{direction}}}>'
        self.lines += [head + " ({", f"^bb0({_declarations(arguments)}):"]
        self._end_block(f"tt.{kind}.return", body(*arguments))
        self.lines.append(f"}}) : ({_types(tiles)}) -> ({_types(results)})")
        return results

    def branch(self, condition, then, otherwise=list):
        at = self._open()
        yielded = self._end_block("scf.yield", then())
        self.lines.append("} else {")
        self._end_block("scf.yield", otherwise())
        return self._close(
            at, f"scf.if {condition} {f'-> ({_types(yielded)})' if yielded else ''} {{", yielded
        )


def _names(values):
    return ", ".join(map(str, values))


def _types(values):
    return ", ".join(value.type for value in values)


def _pairs(targets, sources):
    return ", ".join(f"{target} = {source}" for target, source in zip(targets, sources))


def _declarations(values):
    return ", ".join(f"{value}: {value.type}" for value in values)
