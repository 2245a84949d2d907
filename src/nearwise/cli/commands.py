"""Turning the classes in `arguments` into commands, whose code is imported only when they run."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from inspect import Parameter, Signature, getdoc
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from nearwise.cli.arguments.reading import SECTION, ReadingOptions
from nearwise.cli.wording import start_command

_SHARED = {"compare": "fit", "demo": "fit", "transform": "export"}
"""The commands whose code is in another command's module."""


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):
            option.default = False  # Typer would import pydantic just to check a None.
        return option


class _SectionedCommand(TyperCommand):
    """Typer sorts options into sections only with Rich, which would double the time of --help."""

    def invoke(self, ctx: Any) -> Any:
        paths = [str(value) for value in ctx.params.values() if isinstance(value, Path)]
        # An older Typer has not yet turned the names of files into paths.
        texts = [value for value in ctx.params.values() if isinstance(value, str)]
        paths += filter(os.path.isfile, texts)
        paths += filter(os.path.exists, ctx.params.get("words", ()))
        start_command([flag for part in self.params for flag in part.opts], paths)
        return super().invoke(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            usual = f"{parameter.param_type_name.title()}s"
            title = getattr(parameter, "rich_help_panel", None) or usual
            sections[title].append(parameter.get_help_record(ctx))
        for title in sorted(sections, key=lambda title: title == SECTION):
            with formatter.section(title):
                formatter.write_dl(sections[title])


def new_app(*kinds: type, module: str | None = None) -> typer.Typer:
    """The class `Fit` becomes the command "fit", which calls ``nearwise.cli.fit.fit``."""
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    for kind in kinds:
        name, text = kind.__name__.lower(), getdoc(kind) or ""
        add = app.command(name, cls=_SectionedCommand, help=text, short_help=text.split("\n")[0])
        add(_runner(kind, f"nearwise.cli.{module or _SHARED.get(name, name)}", name))
    return app


def _runner(kind: type, module: str, name: str) -> Callable[..., None]:
    """A function of the class's fields, with the options for files in place of `reading`."""
    own = [part for part in fields(kind) if part.name != "reading"]
    shared = fields(ReadingOptions) if len(own) < len(fields(kind)) else ()

    def run(**given: Any) -> None:
        if shared:
            options = ReadingOptions(**{part.name: given.pop(part.name) for part in shared})
            given["reading"] = options.reading()
        getattr(import_module(module), name)(kind(**given))

    parts, by_name = [*own, *shared], Parameter.KEYWORD_ONLY
    parameters = [Parameter(p.name, by_name, default=p.metadata["typer"]) for p in parts]
    vars(run)["__signature__"] = Signature(parameters)
    run.__annotations__ = {part.name: part.type for part in parts}
    return run
