"""The public surface as plain data. Each release's is kept in `tests/released`, from `surface()`."""

import dataclasses
import inspect
import os
import re
from unittest import mock

from support.commands import run

import tilewright
from tilewright.dialects import pto, tt, tts
from tilewright.universe import UNIVERSE

COMMANDS = [
    "tilewright",
    *(f"tilewright {name}" for name in ("compile", "run", "check", "explain")),
    "tilewright-opt",
    "tilewright-ptoas",
]


def parameters(function):
    """Each as `name`, `name=default` or `*name`. A `*` stands before those that go by keyword only."""
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    spelled = str(inspect.Signature(plain))
    return re.split(r", (?![^(\[]*[)\]])", spelled[1:-1])


def flags(command):
    with mock.patch.dict(os.environ, COLUMNS="200"):
        text = run(*command.split(), "--help").output
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    return sorted(set(re.findall(r"(?<![\w-])(?:--[a-z][\w-]*|-[a-z]\b)", text)) - {"--help"})


def pass_options(kind):
    return {field.name: repr(field.default) for field in dataclasses.fields(kind)}


def constructors(module, dialect):
    """By each op's or attribute's name in the IR: its name in Python if it has one, then what it takes."""
    return {
        kind.name: [kind.__name__, *(each.partition("=")[0] for each in parameters(kind))]
        if hasattr(module, kind.__name__)
        else []
        for kind in (*dialect.operations, *dialect.attributes)
    }


def surface():
    public = {name: getattr(tilewright, name) for name in tilewright.__all__}
    return {
        "functions": {name: parameters(each) for name, each in public.items() if inspect.isfunction(each)},
        "errors": {
            name: [base.__name__ for base in each.__mro__]
            for name, each in public.items()
            if inspect.isclass(each)
        },
        "flags": {command: flags(command) for command in COMMANDS},
        "passes": {name: pass_options(load()) for name, load in UNIVERSE.all_passes.items()},
        "xdsl": {
            "dialects": list(UNIVERSE.all_dialects),
            "frontends": list(UNIVERSE.all_frontends),
            "targets": list(UNIVERSE.all_targets),
        },
        "constructors": constructors(tt, tt.TT) | constructors(tts, tts.TTS) | constructors(pto, pto.PTO),
    }
