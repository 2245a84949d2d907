"""The page about the API, from its OpenAPI description. FastAPI's own would load from a CDN."""

from typing import Any

from jinja2 import Environment, PackageLoader


def reference_page(description: dict[str, Any]) -> str:
    templates = Environment(loader=PackageLoader("nearwise", "serve"), autoescape=True)
    return templates.get_template("reference.html").render(description)
