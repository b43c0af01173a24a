"""The spellings that LLVM's tools take and `argparse` does not."""

import re
from collections.abc import Container, Iterable

from tilewright.passes.names import BOOLEANS


def respell(arguments: Iterable[str], switches: Container[str]) -> list[str]:
    """A long option may have one dash, and a switch may have a value."""
    respelled = []
    for given in arguments:
        argument = re.sub(r"^-(?=[a-z]{3})", "--", given)
        name, _, value = argument.partition("=")
        if name not in switches or value.lower() not in BOOLEANS:
            respelled.append(argument)
        elif BOOLEANS[value.lower()]:
            respelled.append(name)
    return respelled
