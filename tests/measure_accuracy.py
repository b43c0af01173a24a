"""Prints the largest error of each inexact libdevice function on the native engine, in `f32` and `f64`.

python tests/measure_accuracy.py [--power 20] [FUNCTION ...]
"""

import argparse
import sys

from support.accuracy import INEXACT, bound_of, exact_results, floor_of, operands_for
from support.elementwise import call, units_in_last_place

from tilewright.analysis.libdevice import SYMBOLS

# The reference engine computes these one lane at a time, so they get fewer operands.
SPECIAL = (
    "erfcx erfinv erfcinv normcdf normcdfinv lgamma tgamma j0 j1 jn y0 y1 yn cyl_bessel_i0 cyl_bessel_i1"
)


def largest_error(symbol, count):
    operands = operands_for(symbol, count)
    found = call(symbol, operands, SYMBOLS[symbol].result, engine="native")
    return units_in_last_place(found, exact_results(symbol, operands), floor_of(symbol)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("functions", nargs="*", default=sorted(INEXACT), metavar="FUNCTION")
    parser.add_argument("--power", type=int, default=20, help="try two to this power of operands")
    options, is_past_a_bound = parser.parse_args(), False
    print("| function | `f32` | `f64` | bound |\n|---|---|---|---|")
    for name in options.functions:
        if name not in INEXACT:
            parser.error(f"{name} is not one of {', '.join(sorted(INEXACT))}")
        count, errors, bounds = 1 << options.power - 7 * (name in SPECIAL.split()), {}, set()
        for symbol, function in SYMBOLS.items():
            if function.operation == name and function.result not in errors:
                errors[function.result] = error = largest_error(symbol, count)
                bounds.add(bound_of(symbol))
                is_past_a_bound |= error > bound_of(symbol)
        cells = [f"{errors[element]:.2f}" if element in errors else "" for element in ("f32", "f64")]
        cells.append(" and ".join(map(str, sorted(bounds))))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    return int(is_past_a_bound)


if __name__ == "__main__":
    sys.exit(main())
