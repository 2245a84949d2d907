from sphinx_gallery.sorting import ExplicitOrder

project = html_title = "nearwise"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
strip_signature_backslash = True  # Or napoleon drops the underscore of components_.

_JOBS = "search matching prediction distance questions map images shapes values"
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": "custom_learner",
    "within_subsection_order": ExplicitOrder([*(f"plot_{job}.py" for job in _JOBS.split()), "*"]),
    "run_stale_examples": True,  # The library may have changed even if an example has not.
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
}
suppress_warnings = ["config.cache"]  # Sphinx cannot cache a setting that holds an object.


def is_scikit_learns(app, what, name, member, skip, options):
    """Their docstrings link to pages of another site."""
    owner = getattr(member, "__module__", None) or ""
    return True if owner.startswith("sklearn") or name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", is_scikit_learns)
