"""Replacing a part of torch, where it has no extension point."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, update_wrapper, wraps
from types import FrameType, FunctionType
from typing import Any
from unittest import mock

Function = Callable[..., Any]

_TRITONS_OWN = ("backends", "compiler", "language", "runtime")
_TOLD_THE_TRUTH = ("torch.", "tilewright.", *(f"triton.{part}." for part in _TRITONS_OWN))
# `Module.to` and `Module.cpu` move tensors where the user says.
_ACTS_FOR_THE_USER = "torch.nn.modules.module"


def is_user_code(frame: FrameType) -> bool:
    """Of the frame that made a call, which may have passed through other torch function modes."""
    while frame.f_code.co_name == "__torch_function__" and frame.f_back:
        frame = frame.f_back
    return _is_user_module(frame.f_globals.get("__name__") or "")


@cache
def _is_user_module(name: str) -> bool:
    return name == _ACTS_FOR_THE_USER or not f"{name}.".startswith(_TOLD_THE_TRUTH)


class InPlaceOfItsBase(type):
    """For a class that takes the name of its last base, whose other instances must still count."""

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, subclass: type) -> bool:
        is_users_subclass = isinstance(cls.__bases__[-1], InPlaceOfItsBase)
        return (cls if is_users_subclass else cls.__bases__[-1]) in subclass.__mro__


def nothing(*arguments: object, **keywords: object) -> None:
    pass


def giving(answer: object) -> Function:
    return lambda *arguments, **keywords: answer


def replace(undo: ExitStack, *owners: Any, **replacements: object) -> None:
    """Sets each attribute, on those of the modules or classes that have it in this release."""
    for owner in owners:
        for name, replacement in replacements.items():
            if hasattr(owner, name):
                undo.enter_context(mock.patch.object(owner, name, _own_copy(replacement)))


def _own_copy(replacement: Any) -> Any:
    """`torch.compile` knows torch's functions by identity, and refuses one that has two names."""
    if not isinstance(replacement, FunctionType):
        return replacement
    code = replacement.__code__
    defaults = replacement.__defaults__
    cells = replacement.__closure__
    return update_wrapper(FunctionType(code, replacement.__globals__, None, defaults, cells), replacement)


def wrap(undo: ExitStack, owner: Any, name: str, wrapper: Function) -> None:
    """`owner.name(...)` becomes `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @wraps(original)
    def wrapped(*arguments: object, **keywords: object) -> Any:
        return wrapper(original, *arguments, **keywords)

    replace(undo, owner, **{name: wrapped})


def tell_user_code(undo: ExitStack, owner: Any, **answers: object) -> None:
    """Each function that is named gives that answer to the user's code, and its own to any other."""

    def answering(answer: object) -> Function:
        def call(original: Function, *arguments: object, **keywords: object) -> Any:
            return answer if is_user_code(sys._getframe(2)) else original(*arguments, **keywords)

        return call

    for name, answer in answers.items():
        wrap(undo, owner, name, answering(answer))
