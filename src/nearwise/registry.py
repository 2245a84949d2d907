"""The classes that a model file or the command line may name."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

Kind = TypeVar("Kind", bound=type)

CUSTOM = "custom:"
KINDS: dict[str, Any] = {}
"""Saved files hold these names, so they never change."""


def register(kind: Kind) -> Kind:
    """Let `save` and `load` handle an estimator class, and return the class.

    A model file holds the class's name, its parameters, and the attributes that end in an
    underscore. Loading imports nothing, so a program must register the class before it loads
    such a file. A later class of the same name replaces an earlier one, but never nearwise's own.

    Examples
    --------
    >>> from nearwise.base import LinearMetric
    >>> @register
    ... class MyMetric(LinearMetric):
    ...     __module__ = "my_program"
    """
    KINDS[name_of(kind)] = kind
    return kind


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(kind: Kind) -> Kind:
    """Register a class, and give it a constructor that takes its fields, by default by keyword."""
    dataclass(eq=False, repr=False, kw_only=True)(kind)
    return register(kind)


def name_of(kind: type) -> str:
    """Users' classes have names of their own, so that a new release never takes one over."""
    return kind.__name__ if kind.__module__.startswith("nearwise.") else CUSTOM + kind.__name__


def registered_in(package: str) -> dict[str, Any]:
    return {
        name: KINDS[name] for name in sorted(KINDS) if KINDS[name].__module__.startswith(package)
    }
