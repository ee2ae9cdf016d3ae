"""How a command shows warnings."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmevent.utils.errors import DataWarning


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Show each warning about data once, as one line, and hide those that a user cannot act on."""
    show_in_full = warnings.showwarning
    shown: set[str] = set()  # Python's own record of what it has shown is lost with every import.

    def show_warning(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if not issubclass(category, DataWarning):
            show_in_full(message, category, *details)
        elif str(message) not in shown:
            shown.add(str(message))
            print(f'mmevent: warning: {message}', file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning  # type: ignore[assignment]
        # These are about what MMDetection and MMEngine do with a newer torch.
        warnings.filterwarnings('ignore', category=FutureWarning, module=r'mm(det|engine|cv)\.')
        warnings.filterwarnings('ignore', message='torch.meshgrid|.*instance named of .* has been created')
        yield
