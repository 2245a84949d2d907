"""The classes that a model file or the command line may name."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar, dataclass_transform

from nearwise.core.docstrings import documented
from nearwise.core.locations import MODULES, classes_in

Kind = TypeVar("Kind", bound=type)

CUSTOM = "custom:"


class _Kinds(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        """Import the module that registers one of our classes. Any other name gives None."""
        if name in MODULES:
            import_module(MODULES[name])
        return self.get(name)


KINDS = _Kinds()
"""Saved files hold these names, so they never change."""


def register(kind: Kind) -> Kind:
    """Let `save` and `load` handle an estimator class, and return the class.

    A model file holds the class's name, its parameters, and the attributes that end in an
    underscore. Loading never imports a module that a file names, so a program must register the
    class before it loads such a file. A later class of the same name replaces an earlier one, but
    never one of nearwise's own.

    Parameters
    ----------
    kind : type
        An estimator class that follows scikit-learn's conventions.

    Returns
    -------
    type
        The same class, so that `register` can be used as a decorator.

    Examples
    --------
    >>> from nearwise.base import LinearMetric, register
    >>> class MyMetric(LinearMetric):
    ...     __module__ = "my_program"
    >>> register(MyMetric) is MyMetric
    True
    """
    KINDS[name_of(kind)] = kind
    return kind


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(kind: Kind) -> Kind:
    """Register a class, and give it a constructor that takes its fields, by default by keyword.

    It also applies `documented`, so a family's `documented_with` goes below this decorator.
    """
    dataclass(eq=False, repr=False, kw_only=True)(kind)
    return register(documented(kind))


def name_of(kind: type) -> str:
    """Users' classes have names of their own, so that a new release never takes one over."""
    return kind.__name__ if kind.__module__.startswith("nearwise.") else CUSTOM + kind.__name__


def registered_in(package: str) -> dict[str, Any]:
    return {name: kind for name in classes_in(package) if (kind := KINDS[name])}
