"""Every public name has a numpydoc docstring that stands alone in help(), and real types."""

import ast
import doctest
import inspect
import re
import textwrap
from importlib import import_module
from typing import Any

import pytest

import public
from doc_sections import entries, named_in, sections
from nearwise.core.docstrings import documented, documented_with

PUBLIC = [
    f"{module}.{name}"
    for module in public.MODULES
    for name in import_module(module).__all__
    if name != "__version__"
]
SECTIONS = (
    "Parameters", "Returns", "Yields", "Attributes", "Raises", "Warns", "See Also", "Notes",
    "References", "Examples",
)  # fmt: skip
# The estimators in these modules are published methods.
METHODS = (
    "nearwise.learn.maps", "nearwise.learn.metrics", "nearwise.rl", "nearwise.shapes.descriptor",
    "nearwise.shapes.dictionary", "nearwise.use.clustering", "nearwise.use.multi_metric",
)  # fmt: skip


def text_faults(doc):
    if not re.match(r"[A-Z].*\.(\n\n|$)", doc):
        yield "does not open with a summary of one line"
    if re.search(r"docs/|\w\.md\b", doc):
        yield "points to a file of the manual"
    if line := re.search(r"^\{[A-Za-z][\w, ]*\}$", doc, re.MULTILINE):
        yield f"has {line[0]}, which needs @documented"
    found = sections(doc)
    if list(found) != [title for title in SECTIONS if title in found]:
        yield f"has sections that are not among these, in this order: {', '.join(SECTIONS)}"
    for title in "Parameters", "Attributes", "Returns", "Yields":
        for names, kind, description in entries(found.get(title, "")):
            if not kind and title in ("Parameters", "Attributes"):
                yield f"gives no type for {names[0]}"
            if title == "Attributes" and len(names) > 1:  # Sphinx takes the first for a type.
                yield f"needs a separate entry for each of {names}"
            if not description:
                yield f"does not describe {names[0]}"


def is_vague(annotation, namespace):
    if isinstance(annotation, str):  # It may name a type that is not imported at run time.
        return any(namespace.get(word) is Any for word in re.findall(r"\w+", annotation))
    return annotation is inspect.Signature.empty or bool(re.search(r"\bAny\b", str(annotation)))


def signature_faults(thing, doc):
    signature, namespace = inspect.signature(thing), vars(inspect.getmodule(thing))
    names, described = set(signature.parameters) - {"self"}, named_in(doc, "Parameters")
    if missing := names - described:
        yield f"lacks the parameters {sorted(missing)}"
    if extra := described - names:
        yield f"describes parameters that do not exist: {sorted(extra)}"
    types = {name: signature.parameters[name].annotation for name in names}
    if not inspect.isclass(thing):
        types["return"] = result = signature.return_annotation
        if result not in (None, "None") and not {"Returns", "Yields"} & set(sections(doc)):
            yield "lacks Returns"
    if vague := [name for name, annotation in types.items() if is_vague(annotation, namespace)]:
        yield f"has Any in the types of {sorted(vague)}; see nearwise.core.hints"


def own_methods(kind):
    for name in dir(kind):
        member = getattr(kind, name, None)
        is_public = not (name.startswith("_") or name.endswith("_request"))
        if is_public and inspect.isfunction(member) and member.__module__.startswith("nearwise"):
            yield name, member


def assigned_attributes(kind):
    """The fitted attributes that the class's own source sets."""
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind)))):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and re.fullmatch(r"self\.[a-zA-Z]\w*_", ast.unparse(node)):
            yield node.attr


def estimator_faults(kind, doc):
    found = sections(doc)
    if "Attributes" not in found:
        yield "lacks Attributes"
    if missing := set(assigned_attributes(kind)) - named_in(doc, "Attributes"):
        yield f"lacks the attributes {sorted(missing)}"
    if kind.__module__.startswith(METHODS) and kind.__name__ != "LinearMetric":
        for topic in "**Objective.**", "**Cost.**":
            if topic not in found.get("Notes", ""):
                yield f"lacks a paragraph of Notes that opens with {topic}"
        if not re.search(r"\(\d{4}\)", found.get("References", "")):
            yield "lacks References, as: Authors (year). Title. Venue."


def faults(thing):
    doc = inspect.cleandoc(thing.__doc__ or "")
    yield from text_faults(doc)
    yield from signature_faults(thing, doc)
    examples = doctest.DocTestParser().get_examples(sections(doc).get("Examples", ""))
    if not any(example.want and doctest.SKIP not in example.options for example in examples):
        yield "lacks Examples with a doctest that runs and shows a result"
    if not inspect.isclass(thing):
        return
    if hasattr(thing, "fit"):
        yield from estimator_faults(thing, doc)
    for name, method in own_methods(thing):
        # What y may be differs from one fit to the next, so a fit inherits no docstring.
        doc = inspect.getdoc(method) if method.__doc__ or name != "fit" else None
        if doc is None:
            yield f"{name}() has no docstring"
        else:
            for fault in *text_faults(doc), *signature_faults(method, doc):
                yield f"{name}() {fault}"


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    module, _, last = name.rpartition(".")
    if found := list(faults(getattr(import_module(module), last))):
        pytest.fail("\n  ".join([name, *found]), pytrace=False)


def test_a_poor_docstring_is_caught():
    def poor(a: Any, b: int) -> int:
        """See docs/learners.md

        Parameters
        ----------
        a
        {tol}
        """

    found = "\n".join(faults(poor))
    for words in (
        "summary", "manual", "@documented", "no type for a", "not describe a", "parameters ['b']",
        "do not exist", "lacks Returns", "types of ['a']", "lacks Examples",
    ):  # fmt: skip
        assert words in found


def test_shared_text_is_filled_in_at_its_indentation():
    @documented_with("size : int\n    The size.")
    class Sized:
        """Summary.

        {size, verbose}
        """

    assert inspect.getdoc(Sized).splitlines()[2:5] == [
        "size : int", "    The size.", "verbose : bool",
    ]  # fmt: skip
    Sized.__doc__ = "{size}"
    with pytest.raises(KeyError, match="size"):
        documented(Sized)


def test_a_missing_docstring_is_left_alone():
    """python -OO drops them all."""
    assert documented(type("Bare", (), {"fit": lambda self: self})).__doc__ is None
