"""Build the manual with: sphinx-build -W docs docs/_build"""

import warnings

from sphinx_gallery.sorting import ExplicitOrder

import undercal

project = "undercal"
release = undercal.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give the types in words
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "within_subsection_order": ExplicitOrder(
        [
            "quickstart.py",
            "tolerance.py",
            "search.py",
            "reliability.py",
            "costs.py",
            "*",
        ]
    ),
    "download_all_examples": False,
    "write_computation_times": False,
}
warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")

html_theme = "pydata_sphinx_theme"
html_title = f"undercal {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 6}
# Pages without subpages would show an empty sidebar.
html_sidebars = {page: [] for page in ("index", "tutorial", "benchmarks")}

# What scikit-learn adds to every estimator is described in its own manual.
autosummary_context = {"inherited": ("set_", "get_", "onnx_", "_")}
