"""Kernels for each kind of address and mask. Each states the form and the mask of its last read."""

PATTERNS = {}


def pattern(form, mask="none"):
    def register(build):
        PATTERNS[build.__name__] = build, form, mask
        return build

    return register


def read(name, form, mask, arguments):
    """A kernel that is one load. `arguments(k, i, r, c)` gives its pointer, and any mask and `other`."""

    def build(k):
        found = arguments(k, k.pid() * 16 + k.arange(16), *k.grid(4, 8))
        k.show(k.load(*found if isinstance(found, tuple) else [found]))

    PATTERNS[name] = build, form, mask


def narrow(value, element):
    return value.cast("arith.trunci", element).cast("arith.extsi", "i32")


def floor_divide(k, value, divisor):
    quotient = value // divisor
    return k.where(value < 0, k.where((value % divisor).compare("ne", 0), quotient - 1, quotient), quotient)


def address(pointer):
    return pointer.cast("tt.ptr_to_int", "i64")


ADDRESSES = {
    "rows": ("strided", lambda k, i, r, c: k.x + r * k.n + c),
    "negative_strides": ("strided", lambda k, i, r, c: k.x + (k.m - r * k.n - c * 3)),
    "zero_stride": ("strided", lambda k, i, r, c: k.x + r * 0 + c),
    "shifted_left": ("strided", lambda k, i, r, c: k.x + (r << 5) + c),
    "transposed": ("strided", lambda k, i, r, c: (k.x + r * k.n + c).permute(1, 0)),
    "split_by_reshape": ("strided", lambda k, i, r, c: (k.x + i * k.m).reshape(2, 8)),
    "merged_by_reshape": ("strided", lambda k, i, r, c: (k.x + (r * 8 + c) * k.m).reshape(32)),
    "unevenly_merged": ("gather", lambda k, i, r, c: (k.x + r * k.n + c).reshape(32)),
    "widened_part_way": (
        "strided",
        lambda k, i, r, c: k.x + ((r - 2).wide() * k.n.wide() + (c - k.m).wide()),
    ),
    "start_that_wraps": (
        "strided",
        lambda k, i, r, c: k.x + (i + (k.n + 2**30 + 2**30 + 100) + (k.m * 0 - 2**31)),
    ),
    "far_apart_and_back": ("strided", lambda k, i, r, c: k.x + (i.wide() + 2**40) + (k.n.wide() - 2**40)),
    "truncated": ("strided", lambda k, i, r, c: k.x + (i.wide() + 2**32).cast("arith.trunci", "i32")),
    "wrapped_in_a_byte": ("indexed", lambda k, i, r, c: k.x + narrow(i * 9 + 100, "i8")),
    "zero_extended": ("indexed", lambda k, i, r, c: k.x + (i + k.n * k.n).cast("arith.extui", "i64")),
    "one_element": ("strided", lambda k, i, r, c: k.x + k.load(k.index + k.arange(1) + k.m * k.m) + i),
    "remainder": ("indexed", lambda k, i, r, c: k.x + i % 7),
    "remainder_then_add": ("indexed", lambda k, i, r, c: k.x + (i + 40) % k.n + k.m),
    "nested_remainder": ("indexed", lambda k, i, r, c: k.x + i % 11 % k.n * 2),
    "negative_remainder": ("indexed", lambda k, i, r, c: k.x + (i - 20) % k.n),
    "remainder_on_both_axes": ("indexed", lambda k, i, r, c: k.x + (r + k.m) % 3 * k.n + (c + 9) % k.n),
    "remainder_never_reached": ("strided", lambda k, i, r, c: k.x + c % 64 + r // 4),
    "split_along_axes": ("strided", lambda k, i, r, c: k.x + (r * 8 + c) // 8 * k.n + ((r * 8 + c) & 7)),
    "flat_index_split": ("indexed", lambda k, i, r, c: k.x + i // 5 % 3 * 100 + i // 15 * 7 + i % 5),
    "truncating_division": ("indexed", lambda k, i, r, c: k.x + (i - 20) // 3),
    "floor_division": ("indexed", lambda k, i, r, c: k.x + floor_divide(k, i - 20, 3)),
    "shifts_and_bits": ("indexed", lambda k, i, r, c: k.x + (i >> 2) * k.n + (i & 3)),
    "clamped": ("indexed", lambda k, i, r, c: k.x + k.binary("minsi", k.binary("maxsi", i - 3, 0), k.n)),
    "times_a_flag": ("indexed", lambda k, i, r, c: k.x + i * (i < k.n).cast("arith.extui", "i32")),
    "steps_past_the_modulus": ("gather", lambda k, i, r, c: k.x + i * 7 % 5),
    "squares": ("gather", lambda k, i, r, c: k.x + i * i),
    "hash": ("indexed", lambda k, i, r, c: k.x + (r * 1103515245 >> 23) * 8 + c),
    "loaded": ("gather", lambda k, i, r, c: k.x + k.load(k.index + r * 8 + c)),
    "loaded_rows": ("indexed", lambda k, i, r, c: k.x + k.load(k.index + r) * k.n + c),
    "loaded_rows_transposed": (
        "indexed",
        lambda k, i, r, c: (k.x + k.load(k.index + r) * k.n + c).permute(1, 0),
    ),
    "loaded_transposed": ("gather", lambda k, i, r, c: (k.x + k.load(k.index + r * 8 + c)).permute(1, 0)),
    "loaded_rows_and_columns": (
        "gather",
        lambda k, i, r, c: k.x + k.load(k.index + r) * 16 + k.load(k.index + c),
    ),
    "loaded_far_and_back": (
        "indexed",
        lambda k, i, r, c: k.x + (k.load(k.index + r) + 2**30 + c - 2**30) * 64,
    ),
    "far_start_and_loaded_rows": (
        "indexed",
        lambda k, i, r, c: k.x + ((c + (k.n + 2**30) - 2**30) * 64 + k.load(k.index + r)),
    ),
    "selected_base": ("strided", lambda k, i, r, c: k.where(k.m > 0, k.x + 3, k.y + k.n) + i),
    "selected_tile": ("strided", lambda k, i, r, c: k.where(k.m > 0, k.x + i, k.y + i * 2)),
    "selected_by_element": ("indexed", lambda k, i, r, c: k.where(i < k.n, k.x + i, k.x + i * 2)),
    "selected_bases_by_element": ("indexed", lambda k, i, r, c: k.where(i < k.n, k.x + i, k.y + i) + 1),
    "through_an_integer": (
        "strided",
        lambda k, i, r, c: (address(k.x + i) + 8).cast("tt.int_to_ptr", "*i32"),
    ),
    "scalar_integer": (
        "strided",
        lambda k, i, r, c: (address(k.x + k.n) + 8).cast("tt.int_to_ptr", "*i32") + i,
    ),
    "widened_pointers": (
        "strided",
        lambda k, i, r, c: (k.x.cast("tt.bitcast", "*i8") + i * 4).cast("tt.bitcast", "*i32") + 1,
    ),
    "narrowed_and_back": (
        "strided",
        lambda k, i, r, c: ((k.x + i).cast("tt.bitcast", "*i16") + 2).cast("tt.bitcast", "*i32"),
    ),
    "scalar": ("scalar", lambda k, i, r, c: k.x + k.n + k.pid()),
}
for name, (form, arguments) in ADDRESSES.items():
    read(name, form, "none", arguments)

MASKS = {
    "below": ("intervals", lambda k, i: i < k.n),
    "at_most": ("intervals", lambda k, i: i <= k.n),
    "above": ("intervals", lambda k, i: i > k.n),
    "halo": ("intervals", lambda k, i: (i - 3 >= 0) & (i - 3 < k.n)),
    "swapped": ("intervals", lambda k, i: k.n > i),
    "equal": ("intervals", lambda k, i: i.compare("eq", k.n)),
    "strided": ("intervals", lambda k, i: (i * 3 < k.n * 4) & (i * 5 > k.m)),
    "falling": ("intervals", lambda k, i: (k.n - i * 2 < k.m) & (40 - i * 3 >= k.m)),
    "falling_inclusive": ("intervals", lambda k, i: (k.n - i <= k.m) & (40 - i * 3 > k.m)),
    "both_sides_vary": ("intervals", lambda k, i: i * 3 - k.n < i + k.m),
    "negated": ("intervals", lambda k, i: ~(i < k.n)),
    "empty": ("intervals", lambda k, i: (i < k.m) & (i > k.n)),
    "extreme_bounds": ("intervals", lambda k, i: (i.wide() - 5 <= 2**63 - 1) & (i.wide() + 5 > -(2**63))),
    "unsigned_constant": ("intervals", lambda k, i: (i - 3).compare("ult", 20)),
    "with_condition": ("intervals", lambda k, i: (i >= 2) & (k.m > 0) & (i < k.n)),
    "wholly_off": ("intervals", lambda k, i: (i < k.n) & k.constant(0, "i1")),
    "unsigned": ("predicate", lambda k, i: (i - 3).compare("ult", k.m)),
    "unsigned_above": ("predicate", lambda k, i: (i - 3).compare("ugt", 5)),
    "unequal": ("predicate", lambda k, i: i.compare("ne", k.n)),
    "either": ("predicate", lambda k, i: (i < 3) | (i > k.n)),
    "run_time_stride": ("predicate", lambda k, i: i * k.m < k.n),
    "hashed": ("predicate", lambda k, i: i * 200000001 + k.n < 0),
    "bytes": ("predicate", lambda k, i: (i * 9).cast("arith.trunci", "i8") < 0),
    "loaded_mask": ("predicate", lambda k, i: (k.load(k.index + i) < 8) & (i < k.n)),
}
for name, (mask, condition) in MASKS.items():
    read(
        f"mask_{name}", "strided", mask, lambda k, i, r, c, condition=condition: (k.x + i, condition(k, i), 7)
    )

TILE_MASKS = {
    "box": ("intervals", lambda k, i, r, c: (k.x + r * 9 + c, (r < k.m) & (c < k.n) & (c > 0))),
    "diagonal": ("predicate", lambda k, i, r, c: (k.x + r * 9 + c, r <= c - k.m)),
    "flat": ("intervals", lambda k, i, r, c: (k.x + r * 8 + c, (r * 8 + c < k.n) & (r >= k.m), c - r)),
    "flat_over_padded_rows": ("predicate", lambda k, i, r, c: (k.x + r * 9 + c, r * 8 + c < k.n)),
    "flat_and_by_column": ("predicate", lambda k, i, r, c: (k.x + r * 8 + c, (r * 8 + c < k.n) & (c < 6))),
    "transposed": ("intervals", lambda k, i, r, c: (k.x + r * 9 + c, (r < k.m).permute(1, 0).permute(1, 0))),
    "unit_axis": ("intervals", lambda k, i, r, c: (k.x + c, (k.arange(1)[:, None] + 1 < k.m) & (c < k.n))),
    "other_by_element": ("intervals", lambda k, i, r, c: (k.x + i, i < k.n, i * i)),
    "far_below_the_base": ("intervals", lambda k, i, r, c: (k.x + (r - 3) * 2**28 + c, r >= 3)),
}
for name, (mask, arguments) in TILE_MASKS.items():
    read(f"mask_{name}", "strided", mask, arguments)
read(
    "mask_flat_over_runs", "indexed", "intervals", lambda k, i, r, c: (k.x + (r * 8 + c) % 5, r * 8 + c < k.n)
)
read(
    "mask_flat_and_loaded",
    "gather",
    "predicate",
    lambda k, i, r, c: (k.x + (at := k.load(k.index + r * 8 + c)), (r * 8 + c < k.n) & (at > 3)),
)
read("mask_scalar", "scalar", "predicate", lambda k, i, r, c: (k.x + k.n, k.m > 0, 5))


def showing(k, step, pointer, mask=None):
    k.show(k.load(pointer, mask), step)


@pattern("strided")
def carried_through_nested_loops(k):
    def outer(i, p):
        (inner,) = k.loop(k.m, [p], lambda j, q: [q + k.n])
        showing(k, i, inner)
        return [inner + 1]

    k.loop(3, [k.x + k.arange(8)], outer)


@pattern("strided")
def carried_through_while(k):
    r, c = k.grid(4, 8)
    _, p = k.repeat([k.m, k.x + r * k.n + c], lambda i, p: i < 4, lambda i, p: [i + 1, p + i])
    showing(k, 0, p)


@pattern("strided")
def step_differs_by_branch(k):
    step = lambda i, p: k.branch(i < k.m, lambda: [p + 3], lambda: [p + k.arange(8)])  # noqa: E731
    showing(k, 0, *k.loop(4, [k.x + k.arange(8)], step))


@pattern("strided")
def swapped_in_a_loop(k):
    def body(i, p, q):
        showing(k, i, p)
        return [q + 1, p]

    showing(k, 0, k.loop(k.m, [k.x + k.arange(8), k.y + k.arange(8) * 2], body)[1])


@pattern("strided")
def base_chosen_by_if(k):
    showing(k, 0, *k.branch(k.m > 0, lambda: [k.x + k.arange(8)], lambda: [k.y + k.n + k.arange(8) * k.n]))


@pattern("indexed")
def bases_mixed_in_a_loop(k):
    i = k.arange(8)
    showing(k, 0, *k.loop(k.m, [k.x + i], lambda j, p: [k.where(i > j * 2, k.y + i, p) + 1]))


@pattern("indexed", "intervals")
def wrapped_rows_carried(k):
    r, c = k.grid(4, 8)

    def body(i, p):
        showing(k, i, p, c < k.n - i * 8)
        return [p + 8]

    k.loop(3, [k.x + (r + k.pid() * 4) % 6 * k.n + c], body)


@pattern("indexed")
def loaded_row_steps(k):
    r, c = k.grid(4, 8)
    showing(k, 0, *k.loop(k.m, [k.x + r * k.n + c], lambda i, p: [p + k.load(k.index + r + i)]))


@pattern("indexed")
def wrapping_as_it_goes(k):
    showing(k, 0, k.x + k.loop(k.m, [k.arange(8)], lambda i, offsets: [(offsets + 5) % k.n])[0])


@pattern("strided", "intervals")
def mask_on_a_carried_index(k):
    def body(i, offsets):
        showing(k, i, k.x + offsets, offsets < k.n)
        return [offsets + 5]

    k.loop(4, [k.arange(8) * 2], body)


@pattern("strided", "predicate")
def carried_mask(k):
    elements = k.arange(8)

    def body(i, mask):
        showing(k, i, k.x + elements, mask)
        return [mask & (elements > i)]

    k.loop(4, [elements < k.n], body)


@pattern("strided", "predicate")
def carried_stride(k):
    (offsets,) = k.loop(k.m, [k.arange(8)], lambda i, offsets: [offsets * 2 + i])
    showing(k, 0, k.x + offsets, offsets < k.n)


@pattern("strided")
def long_chain_of_steps(k):
    p = k.x + k.arange(8)
    for step in range(40):
        p = p + (k.n * step % 5).broadcast((8,))
    showing(k, 0, p)


@pattern("strided")
def bytes_of_words(k):
    k.show(k.load((k.x + k.arange(8)).cast("tt.bitcast", "*i8") + 1).cast("arith.extsi", "i32"))


@pattern("strided")
def booleans_are_bytes(k):
    i = k.arange(8)
    flags = (k.y + k.pid() * 2).cast("tt.bitcast", "*i1") + i
    k.store(flags, i < k.n)
    k.show(k.load(flags).cast("arith.extui", "i32"))


@pattern("gather")
def pointers_in_memory(k):
    i = k.arange(4)
    table = (k.y + k.pid() * 8).cast("tt.bitcast", "**i32") + i
    k.store(table, k.x + i * k.n)
    showing(k, 0, k.load(table) + 1)
    k.store(table.cast("tt.bitcast", "*i64"), 0)


@pattern("gather")
def joined_pointers(k):
    p, q = k.x + k.arange(4), k.y + k.arange(4) * k.n
    showing(k, 0, p.apply(f"tt.join {p}, {q}", (4, 2)))


@pattern("strided")
def shift_in_place_and_swap(k):
    i = k.pid() * 64 + k.arange(32)
    k.store(k.x + i + 1, k.load(k.x + i))
    left, right = k.load(k.x + i), k.load(k.y + i)
    k.store(k.x + i, right)
    k.store(k.y + i, left)
    showing(k, 0, k.y + i)


@pattern("strided")
def masked_atomics(k):
    r, c = k.grid(4, 8)
    k.atomic("add", k.y + c + r * 0, r + 1, (r * 8 + c < k.n) & (c > 0))
    k.atomic("max", k.y + 100 + (r - 3) * 2**28 + c, c, r >= 3)
    k.show(k.atomic("exch", k.x + k.pid() * 32 + r * 8 + c, c, r * 8 + c < k.n))
    showing(k, 0, k.index + c)
