"""Sphinx's settings, for `make docs`."""

import mmdet  # noqa: F401  # mmevent registers its classes once MMDetection is loaded.

project = 'mmevent'
extensions = ['myst_parser', 'sphinx.ext.autodoc', 'sphinx.ext.napoleon']
html_theme = 'furo'
myst_heading_anchors = 3
autodoc_default_options = {'members': True, 'imported-members': True}
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
nitpicky = True
# Annotations name the types of other packages, whose references cannot be checked without a network.
nitpick_ignore_regex = [('py:(class|data|obj)', '.*')]
