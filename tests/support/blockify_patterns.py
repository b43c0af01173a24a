"""Kernels for each batching rule and each known way to get batching wrong."""

KERNELS = {}


def kernel(program_loops=0):
    def register(build):
        KERNELS[build.__name__] = build, program_loops
        return build

    return register


def number(k, axes="xyz"):
    """A different number for each program of a grid of at most 8 x 4 x 4."""
    return sum((k.pid(axis) * pitch for axis, pitch in zip("xyz", (16, 4, 1)) if axis in axes), k.constant(0))


def tile(k, *shape):
    """Numbers from memory that differ from program to program."""
    size = 1
    for extent in shape:
        size *= extent
    return k.load(k.index + k.pid() * 32 + k.arange(size)).reshape(*shape)


def count_programs(axes):
    def build(k):
        k.atomic("add", k.out + number(k, axes), 1)
        k.atomic("add", k.out + 200 + number(k, axes) * 4 + k.arange(4), k.arange(4))

    KERNELS[f"counts_by_{axes or 'nothing'}"] = build, 0


for axes in ("", "x", "y", "z", "xy", "xz", "yz", "xyz"):
    count_programs(axes)


@kernel()
def update_in_place(k):
    cells = k.out + number(k) * 4 + k.arange(4)
    k.store(cells, k.load(cells) + k.op("tt.get_num_programs y : i32", (), "i32"))


@kernel()
def tickets(k):
    k.store(k.out + 1 + k.atomic("add", k.out, 1), 1)


@kernel()
def uniform_effects_under_a_divergent_branch(k):
    def never():
        k.store(k.out + 999, k.load(k.x + k.constant(2**40, "i64")) + 1)
        k.lines.append(f'tt.assert {k.n < -5}, "unreachable" : i1')
        k.repeat([k.n], lambda i: i.compare("ne", -(2**31)), lambda i: [i * 1 + k.load(k.index + i) * 0])
        k.loop(2**31 - 1, [], lambda i: k.store(k.out + 998, i))

    def last():
        k.atomic("add", k.out + 1, k.load(k.x + 4))
        k.store(k.out, 3)

    k.branch(k.pid() < 0, never)
    k.branch(k.pid().compare("eq", k.op("tt.get_num_programs x : i32", (), "i32") - 1), last)


@kernel()
def nested_divergent_branches(k):
    i = k.arange(4)
    inner = lambda: k.branch(k.pid() % 2 > 0, lambda: [k.x + i, k.n], lambda: [k.y + i * 2, k.pid()])  # noqa: E731
    pointer, value = k.branch(k.pid() < k.m, inner, lambda: [k.index + i, k.m])
    k.show(k.load(pointer) + value)


@kernel()
def uniform_control_flow_with_batched_values(k):
    (chosen,) = k.branch(k.m > 0, lambda: [k.pid()], lambda: [k.n])
    total, _ = k.loop(3, [k.arange(4), k.n], lambda i, total, step: [total + chosen * step, step + 1])
    _, total = k.repeat([k.m, total], lambda i, total: i < 3, lambda i, total: [i + 1, total * 2 + k.pid()])
    k.show(total)


@kernel(program_loops=1)
def divergent_bound_reached_through_a_branch_and_a_carried_value(k):
    (bound,) = k.loop(2, [k.constant(0)], lambda i, b: k.branch(i > 0, lambda: [b + k.pid()], lambda: [b]))
    row = k.x + k.pid() * 8 + k.arange(8)
    total, pointer = k.loop(bound, [tile(k, 8), row], lambda i, total, p: [total + k.load(p), p + 1])
    k.show(total + k.load(pointer))


@kernel(program_loops=1)
def divergent_while_under_a_divergent_branch(k):
    def halve():
        return k.repeat([tile(k, 4).fold("addi", 0)], lambda v: v > 3, lambda v: [v // 2 - k.pid() % 2])

    k.show(*k.branch(k.pid() % 3 > 0, halve, lambda: [k.n]))


@kernel(program_loops=1)
def compare_and_swap(k):
    k.atomic("add", k.out, k.compare_and_swap(k.out + 1, 0, 50).compare("eq", 0).cast("arith.extui", "i32"))


@kernel(program_loops=1)
def op_without_a_rule(k):
    values = tile(k, 8)
    k.show(values.apply(f"tt.histogram {values}", (16,)))


@kernel()
def reductions_and_scans(k):
    values = tile(k, 4, 8)
    k.show(values.fold("addi", 0))
    k.show(values.fold("maxsi", 1).fold("addi", 0))
    k.show(values.fold("addi", 1, scan=True))


@kernel()
def rearrangements(k):
    left, right = tile(k, 2, 4).permute(1, 0), k.arange(8).reshape(4, 2)
    pairs = left.apply(f"tt.join {left}, {right}", (4, 2, 2))
    k.show(pairs)
    halves = k.fresh((4, 2), "i32"), k.fresh((4, 2), "i32")
    k.lines.append(f"{halves[0]}, {halves[1]} = tt.split {pairs} : {pairs.type} -> {left.type}")
    k.show(halves[0] - halves[1])
    flat = left.apply(f"tt.reshape {left} allow_reorder", (8,))
    k.show(flat.apply(f"tt.cat {flat}, {k.arange(8)}", (16,)).fold("addi", 0))
    one = tile(k, 1)
    k.show(k.op(f"tt.unsplat {one} : {one.type}", (), "i32"))


@kernel()
def gather_and_division_in_spare_programs(k):
    values, indices = tile(k, 16), k.load(k.x + k.pid() * 2 + k.arange(2)) - 4097
    types = f"({values.type}, {indices.type}) -> {indices.type}"
    text = f"tt.gather {values}[{indices}] {{axis = 0 : i32}} : {types}"
    k.show(k.op(text, (2,), "i32") + 1000 // (indices + 1))


@kernel()
def constants_that_are_not_splats(k):
    k.show(k.op("arith.constant dense<[3, 1, 4, 1]> : tensor<4xi32>", (4,), "i32") * k.pid() + 1)


@kernel()
def dots(k):
    for batch in ((), (2,)):
        left = tile(k, *batch, 2, 4).cast("arith.sitofp", "f32")
        right = k.arange(8 * sum(batch, 0) or 8).reshape(*batch, 4, 2).cast("arith.sitofp", "f32")
        total = k.constant(1, "f32").broadcast((*batch, 2, 2))
        text = f"tt.dot {left}, {right}, {total} : {left.type} * {right.type} -> {total.type}"
        k.show(k.op(text, total.shape, "f32").cast("arith.fptosi", "i32"))


def slices(k, position):
    values, at = tile(k, 4, 8), position.cast("arith.index_cast", "index")
    row = k.op(
        f"tensor.extract_slice {values}[{at}, 2] [1, 4] [1, 1] : {values.type} to tensor<4xi32>", (4,), "i32"
    )
    text = f"tensor.insert_slice {row} into {values}[0, {at}] [1, 4] [1, 1] : {row.type} into {values.type}"
    k.show(k.op(text, (4, 8), "i32"))


@kernel()
def slices_at_one_place(k):
    slices(k, k.m & 3)


@kernel(program_loops=1)
def slices_at_batched_places(k):
    slices(k, k.pid() % 4)


@kernel()
def assertion_that_spare_programs_would_fail(k):
    holds = k.pid() < k.op("tt.get_num_programs x : i32", (), "i32")
    k.lines.append(f'tt.assert {holds}, "a spare program ran" : i1')
    k.show(k.pid() + 1)


@kernel(program_loops=1)
def counts_by_an_id_that_only_a_divergent_loop_reads(k):
    k.loop(k.pid() % 3 + 1, [], lambda i: k.atomic("add", k.out + k.pid("y") * 4 + k.pid("z"), i + 1))


@kernel(program_loops=1)
def id_read_in_the_body_of_a_reduction(k):
    larger = lambda left, right: [k.binary("maxsi", k.binary("maxsi", left, right), k.pid())]  # noqa: E731
    k.show(*k.combine([k.arange(4)], 0, larger))


@kernel(program_loops=1)
def assertion_in_the_body_of_a_reduction(k):
    def checked_sum(left, right):
        k.lines.append(f'tt.assert {left > 0}, "a spare program ran" : i1')
        return [left + right]

    k.show(*k.combine([k.load(k.x + k.pid() * 4 + k.arange(4))], 0, checked_sum))


@kernel(program_loops=1)
def search_through_memory_that_is_only_read(k):
    k.show(*k.repeat([k.pid()], lambda i: k.load(k.index + i) > 3, lambda i: [i + 1]))


SPLIT_IDS = {
    "by_an_argument": lambda k: (k.pid() // k.n, k.pid() % k.n),
    "by_a_constant": lambda k: (k.pid() // 3, k.pid() % 3),
    "twice": lambda k: (k.pid() // k.n, k.pid() % k.n // 2 + k.pid() % k.n % 2),
    "into_groups": lambda k: (k.pid() // 4, k.pid() % 4 % k.binary("minsi", 3, 9 - k.pid() // 4)),
    "from_below_zero": lambda k: ((k.pid() - 4) // k.n, (k.pid() - 4) % k.n),
    "by_a_negative_number": lambda k: (k.pid() // (0 - k.n), k.pid() % (0 - k.n)),
    "unsigned": lambda k: (k.binary("divui", k.pid() - 2, 2**30 + 1), k.binary("remui", k.pid() - 2, 3)),
    "widened": lambda k: (k.pid().wide() // k.n.wide(), k.pid().wide() % k.n.wide()),
    "across_an_overflow": lambda k: ((k.pid() + (2**31 - 3)) // (2**30 + 7), (k.pid() + (2**31 - 3)) % 7),
}


def read_by_split_id(split):
    def build(k):
        row, column = split(k)
        k.show(k.load(k.x + row * 100 + column * 8 + k.arange(8)))

    return build


KERNELS |= {f"id_split_{name}": (read_by_split_id(split), 0) for name, split in SPLIT_IDS.items()}
