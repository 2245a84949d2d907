"""Print every public name, signature and flag, for tests/public.txt."""

import inspect
from importlib import import_module

from typer.main import get_command

from nearwise.cli import app

MODULES = (
    "nearwise", "nearwise.base", "nearwise.report", "nearwise.rl", "nearwise.shapes",
    "nearwise.compat.metric_learn",
)  # fmt: skip


def signature(function):
    whole = inspect.signature(function)
    own = [p.replace(annotation=p.empty) for p in whole.parameters.values() if p.name != "self"]
    return str(inspect.Signature(own))


def methods(kind):
    for name in dir(kind):
        member = getattr(kind, name, None)
        if inspect.isfunction(member) and not (name.startswith("_") or name.endswith("_request")):
            is_own = member.__module__.startswith("nearwise")
            if is_own or name in ("fit_transform", "fit_predict", "score", "set_output"):
                yield name + (signature(member) if is_own else "")


def python_lines():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            yield f"{module.__name__}.{name}{signature(thing) if callable(thing) else ''}"
            if inspect.isclass(thing):
                yield "    " + "; ".join(methods(thing))


def command_lines(command, name):
    words = (
        word for parameter in command.params for word in parameter.opts + parameter.secondary_opts
    )
    yield " ".join([name, *words])
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_lines(inner, f"{name} {word}")


def lines():
    return [*python_lines(), *command_lines(get_command(app), "nearwise")]


if __name__ == "__main__":
    print(*lines(), sep="\n")
