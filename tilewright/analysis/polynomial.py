"""Integer polynomials over scalars that are known only at run time."""

from collections.abc import Hashable, Iterator, Mapping

Monomial = tuple[Hashable, ...]
"""A product of atoms. Their order is kept, so that generated code is the same from run to run."""


class Polynomial:
    """A sum of monomials, each with an integer factor. Immutable."""

    __slots__ = ("factors",)

    def __init__(self, factors: Mapping[Monomial, int]) -> None:
        self.factors = {monomial: factor for monomial, factor in factors.items() if factor}

    @staticmethod
    def constant(number: int) -> "Polynomial":
        return Polynomial({(): number})

    @staticmethod
    def atom(atom: Hashable) -> "Polynomial":
        return Polynomial({(atom,): 1})

    @property
    def number(self) -> int | None:
        """The value, if it is a constant."""
        if not self.factors:
            return 0
        return self.factors.get(()) if len(self.factors) == 1 else None

    @property
    def size(self) -> int:
        """About how many ops it takes to evaluate."""
        return sum(map(len, self.factors))

    @property
    def is_atom(self) -> bool:
        return self.size == 1 and list(self.factors.values()) == [1]

    def atoms(self) -> Iterator[Hashable]:
        return (atom for monomial in self.factors for atom in monomial)

    def divided(self, divisor: int) -> "Polynomial | None":
        """The exact quotient, if `divisor` divides every factor."""
        if any(factor % divisor for factor in self.factors.values()):
            return None
        return Polynomial({monomial: factor // divisor for monomial, factor in self.factors.items()})

    def wrapped(self, width: int) -> "Polynomial":
        """The same value modulo `2 ** width`, with each factor as a signed integer of that width."""
        half = 1 << (width - 1)
        if all(-half <= factor < half for factor in self.factors.values()):
            return self
        return Polynomial({m: (factor + half) % (2 * half) - half for m, factor in self.factors.items()})

    def __add__(self, other: "Polynomial") -> "Polynomial":
        if not self.factors or not other.factors:
            return self or other
        total = dict(self.factors)
        for monomial, factor in other.factors.items():
            total[monomial] = total.get(monomial, 0) + factor
        return Polynomial(total)

    def __mul__(self, other: "Polynomial | int") -> "Polynomial":
        if not self.factors:
            return self
        if isinstance(other, int):
            return Polynomial({monomial: factor * other for monomial, factor in self.factors.items()})
        product: dict[Monomial, int] = {}
        for left, left_factor in self.factors.items():
            for right, right_factor in other.factors.items():
                product[left + right] = product.get(left + right, 0) + left_factor * right_factor
        return Polynomial(product)

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + other * -1

    def __bool__(self) -> bool:
        return bool(self.factors)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.factors == other.factors

    def __hash__(self) -> int:
        return hash(frozenset(self.factors.items()))


ZERO = Polynomial.constant(0)
ONE = Polynomial.constant(1)
