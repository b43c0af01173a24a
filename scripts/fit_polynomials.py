"""Prints `tilewright/transforms/numerics/polynomials.py`: coefficients with the least relative error.

Lawson's method: least squares, again and again, with more weight wherever the error was large.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander

erf = np.vectorize(math.erf)


def points(low, high):
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.linspace(0, np.pi, 2002)[1:-1])


def fit(x, target, weight, degree, degree_below=0):
    """P and Q with Q(0) = 1, for which the largest of `weight * |P(x) / Q(x) - target|` is least."""
    columns = np.hstack([polyvander(x, degree), -target[:, None] * polyvander(x, degree_below)[:, 1:]])
    emphasis, denominator = np.ones_like(x), np.ones_like(x)
    for _ in range(400):
        rows = np.sqrt(emphasis) * weight / denominator
        system = columns * rows[:, None]
        norms = np.linalg.norm(system, axis=0)
        solution = np.linalg.lstsq(system / norms, target * rows)[0] / norms
        above, below = solution[: degree + 1], np.r_[1, solution[degree + 1 :]]
        denominator = polyval(x, below)
        error = np.abs(weight * (polyval(x, above) / denominator - target))
        emphasis *= np.sqrt(error / error.max())
        emphasis /= emphasis.max()
    return above, below


def show(name, coefficients, dtype=np.float32):
    print(f"{name} = ({', '.join(str(dtype(c)) for c in coefficients)})")


def series(name, function, x, known, factor, variable, degree, dtype=np.float32):
    """function(x) = known + factor * P(variable)"""
    exact = function(x)
    show(name, fit(variable, (exact - known) / factor, np.abs(factor / exact), degree)[0], dtype)


def odd_fraction(name, function, bound, degree, degree_below):
    """function(x) = x * P(x * x) / Q(x * x)"""
    x = points(0, bound)
    above, below = fit(x * x, function(x) / x, x / function(x), degree, degree_below)
    show(f"{name}_ABOVE", above)
    show(f"{name}_BELOW", below)


def main():
    print('"""Coefficients, constant term first, as `scripts/fit_polynomials.py` prints them."""\n')
    x = points(-0.347, 0.347)
    series("EXP", np.exp, x, 1, x, x, 4)
    series("EXPM1", np.expm1, x, x, x * x, x, 5)
    x = points(-0.5, 0.5)
    series("EXP2", np.exp2, x, 1, x, x, 4)
    x = points(0.5**0.5 - 1, 2**0.5 - 1)
    series("LOG", np.log1p, x, x, x * x, x, 7)
    x = points(0, 0.172)
    series("ATANH", lambda s: 2 * np.arctanh(s), x, 2 * x, x**3, x * x, 3)
    x = points(0, 0.5)
    series("SINPI", lambda t: np.sin(np.pi * t), x, 0, x, x * x, 4, np.float64)
    series("ASIN", np.arcsin, x, x, x**3, x * x, 4)
    x = points(0, 1)
    series("ATAN", np.arctan, x, x, x**3, x * x, 7)
    odd_fraction("TANH", np.tanh, 9.1, 4, 4)
    odd_fraction("ERF", erf, 3.95, 5, 5)


if __name__ == "__main__":
    main()
