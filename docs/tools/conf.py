"""Sphinx's settings."""

from dino_envs import __version__

project, release = "dino-envs", __version__
extensions = ["myst_parser", "reference_index"]
exclude_patterns = ["_extra"]
myst_heading_anchors = 4
smartquotes = False  # they would turn --flag into a dash

html_theme = "furo"
html_title = f"dino-envs {release}"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["tables.css"]
