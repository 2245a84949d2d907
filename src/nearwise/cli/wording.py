"""Text for the terminal: safe to show, and with the command's flags for Python's parameters.

A message names a parameter as ``keep=``, ``bend=True`` or ``quote='none'``. A name with an
underscore, and one that opens "... must be", needs no equals sign.
"""

import re
import sys
from collections.abc import Collection
from dataclasses import replace
from typing import Any

_FLAGS = {
    "columns": "--column",
    "coverage": "--interval",
    "groups": "--group",
    "identifiers": "--identifier",
    "k": "-k",
    "id_column": "--id",
    "kinds": "--kind",
    "n_clusters": "--clusters",
    "n_components": "--dim",
    "n_landmarks": "--landmarks",
    "n_neighbors": "--neighbors",
    "order": "--time",
    "random_state": "--seed",
    "sample_weight": "--weight",
    "units": "--unit",
}
"""The flags that are not spelled as their parameters are."""
_OF_THE_FIT = "--bend", "--dim", "--encoder", "--group", "--keep"
"""A command that lacks one of these may still advise another fit with it."""
_PHRASES = {
    " to read_table": "",
    "The method is_far says": "The command 'nearwise predict' says",
    "Open it with nearwise.load": "The command's --help shows where the model goes",
}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PARAMETER = (
    rf"(?P<name>[a-z_]+(?==)|[a-z]+_[a-z_]+\b|^[a-z]+(?= must ))"
    rf"(?:=(?P<value>{_QUOTED}|{{COL: '\w+'}}|\w+)?)?"
)

_options: list[str] = []
_paths: list[str] = []


def printable(text: str) -> str:
    """Show control characters as escapes, so that a cell cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def note(message: str) -> None:
    print(printable(" ".join(message.split())), file=sys.stderr)


def shortened(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 3] + "..."


def start_command(options: Collection[str], paths: Collection[str]) -> None:
    """`paths` are those that the user typed, which a message shows without quotes."""
    _options[:], _paths[:] = options, sorted(paths, key=len, reverse=True)


def with_flags(message: object) -> str:
    """Whatever stands in quotes is the user's own text, and stays as it is."""
    paths = [rf"{re.escape(path)}(?![\w=])" for path in _paths]
    words = "|".join([*paths, _QUOTED, _PARAMETER])
    return re.sub("|".join([*_PHRASES, rf"(?<![\w(/.=-])(?:{words})"]), _reworded, str(message))


def _reworded(found: re.Match[str]) -> str:
    if not (name := found["name"]):
        return _PHRASES.get(found[0], found[0])
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    typed = flag
    if found["value"] not in (None, "True"):
        value = re.sub(r"^{COL: '(\w+)'}$", r"COL=\1", found["value"])
        typed += " " + re.sub(r"^'([\w.,:-]+)'$", r"\1", value)
    if flag in _options:
        return typed
    return f"'nearwise fit {typed}'" if flag in _OF_THE_FIT else found[0]


def reword_results(model: Any) -> None:
    """Its verdict's reason, and why methods were skipped. Save it first, for Python to read."""
    if model.verdict_ is not None:
        model.verdict_ = replace(model.verdict_, reason=with_flags(model.verdict_.reason))
    model.skipped_ = {name: with_flags(cause) for name, cause in model.skipped_.items()}
