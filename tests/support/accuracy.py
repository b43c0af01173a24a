"""The largest error that each libdevice function may have, in units in the last place."""

import numpy as np
from support.elementwise import awkward_operands

from tilewright.analysis.libdevice import SYMBOLS
from tilewright.interpreters.triton.libdevice import FUNCTIONS

# Near their zeros, the errors of these count in units of the last place of one.
OSCILLATING = {"j0", "j1", "jn", "y0", "y1", "yn", "lgamma"}

_BOUNDS = {
    1: "sin cos tan cbrt log10 rsqrt_rn",
    2: """exp10 expm1 log log2 log1p pow powi rsqrt acos cosh
        hypot rhypot norm3d rnorm3d norm4d rnorm4d""",
    3: "exp exp2 rcbrt sinpi cospi asin atan atan2 sinh asinh acosh atanh",
    7: "tanh erf",
    10: "erfc erfcx erfinv erfcinv normcdf normcdfinv j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1",
    16: "lgamma tgamma jn yn",
    # As on a GPU, the error grows with the logarithm of the result.
    256: "fast_pow",
}
INEXACT = {operation: bound for bound, names in _BOUNDS.items() for operation in names.split()}


def bound_of(symbol):
    """An operation that is not listed is correctly rounded."""
    if symbol == "__nv_log10":
        return 2  # The native engine calls the C library, and this is glibc's error.
    return INEXACT.get(SYMBOLS[symbol].operation, 0.5)


def floor_of(symbol):
    return float(SYMBOLS[symbol].operation in OSCILLATING)


def result_of(symbol):
    return SYMBOLS[symbol].result.replace("u", "i")


def operands_for(symbol, count):
    function = SYMBOLS[symbol]
    arrays = awkward_operands([name.replace("u", "i") for name in function.operands], count)
    if function.operation in ("jn", "yn"):
        # The time that they take grows with the order.
        arrays[0] = arrays[0] % 40 - 1
    return arrays


def exact_results(symbol, operands):
    """The reference engine's, before it rounds them to the result's type."""
    with np.errstate(all="ignore"):
        exact = np.asarray(FUNCTIONS[symbol](*operands))
        return exact if result_of(symbol)[0] == "f" else exact.astype(f"i{int(result_of(symbol)[1:]) // 8}")
