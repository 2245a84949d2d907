project = html_title = "nearwise"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True


def is_scikit_learns(app, what, name, member, skip, options):
    """Their docstrings link to pages of another site."""
    owner = getattr(member, "__module__", None) or ""
    return True if owner.startswith("sklearn") or name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", is_scikit_learns)
