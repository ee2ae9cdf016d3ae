"""Beside a torch that is too old for it, transformers raises a NameError as MMDetection imports its models.

MMDetection does without them after an ImportError. Remove when it imports transformers lazily.
"""

import importlib
import importlib.util
import sys


def hide_unusable_transformers() -> None:
    """Make the import of transformers' models fail with an ImportError, where that library has turned torch off."""
    if importlib.util.find_spec('transformers') is None:
        return
    try:
        has_torch = importlib.import_module('transformers').is_torch_available()
    except (ImportError, AttributeError):  # MMDetection copes with a broken install, or a mere folder of that name.
        return
    if not has_torch:
        sys.modules['transformers.modeling_utils'] = None  # type: ignore[assignment]
