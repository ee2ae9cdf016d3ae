"""What a run shows on the terminal. Its log file has everything."""

import logging
import re

_LISTING = re.compile(
    r'\n-+\nSystem environment:|Config:\n|Hooks will be executed|\n\S+ - torch\.Size|"(FileClient|HardDiskBackend)" '
)


def _is_no_listing(record: logging.LogRecord) -> bool:
    return _LISTING.match(str(record.msg)) is None


def keep_listings_off_terminal(logger: logging.Logger) -> None:
    """Hide MMEngine's listings of the machine, the config, the hooks and the parameters, except at the level DEBUG."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler) and handler.level > logging.DEBUG:
            handler.addFilter(_is_no_listing)
