"""The parts of a numpydoc docstring."""

import re


def sections(doc):
    _, *parts = re.split(r"^(\S.*)\n-{3,}$", doc, flags=re.MULTILINE)
    return dict(zip(parts[::2], (part.strip("\n") for part in parts[1::2]), strict=True))


def entries(section):
    """Each entry's names, type and description."""
    for entry in filter(None, re.split(r"\n+(?=\S)", section)):
        head, _, description = entry.partition("\n")
        names, _, kind = head.partition(" : ")
        yield [name.lstrip("\\*") for name in names.split(", ")], kind, description.strip()


def named_in(doc, title):
    return {name for names, _, _ in entries(sections(doc).get(title, "")) for name in names}
