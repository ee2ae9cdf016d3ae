"""Downloading one file, with limits on its size and on the wait."""

import os
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from mmevent.utils.errors import InputError
from mmevent.utils.outputs import naming_output, progress_bar

TIMEOUT = 30
"""The seconds for which a server may be silent."""
LEAST_RATE = 10_000
"""A download that averages fewer bytes a second, after a start of ``TIMEOUT`` seconds, is given up."""


class DownloadError(InputError):
    """A file did not arrive whole. The message names the address and the cause, and the caller adds the remedy."""


@contextmanager
def _naming_address(address: str) -> Iterator[None]:
    """Turn what goes wrong on the network into a ``DownloadError``."""
    try:
        yield
    except HTTPError as error:
        error.close()
        raise DownloadError(f'{address} answers with the error {error.code}.') from error
    except IncompleteRead as error:
        raise DownloadError(f'The download of {address} was cut off.') from error
    except (OSError, HTTPException, ValueError) as error:
        raise DownloadError(f'{address} cannot be downloaded ({getattr(error, "reason", error)}).') from error


def _stated_size(response: Any) -> int | None:
    text = response.headers.get('Content-Length', '').strip()
    if text.isdecimal():
        return int(text)
    return None


def _pieces(response: Any, address: str) -> Iterator[bytes]:
    while True:
        with _naming_address(address):
            piece = response.read1(2**20)  # A plain read would wait for the whole piece, however slowly it comes.
        if not piece:
            return
        yield piece


def download(address: str, target: Path, most_bytes: int) -> None:
    """Write what an address gives to ``target``. That is a temporary file, which the caller checks and then moves."""
    too_large = f'{address} gives more than {most_bytes / 1e6:g} MB, which is too large for the file that is meant.'
    with _naming_address(address):
        response = urllib.request.urlopen(address, timeout=TIMEOUT)
    with response, naming_output(target), target.open('wb') as file:
        size = _stated_size(response)
        if size is not None and size > most_bytes:
            raise DownloadError(too_large)
        done = 0
        start = time.monotonic()
        with progress_bar(target.name, size) as report:
            for piece in _pieces(response, address):
                done += len(piece)
                if done > most_bytes:
                    raise DownloadError(too_large)
                if time.monotonic() - start > TIMEOUT + done / LEAST_RATE:
                    raise DownloadError(f'{address} sends less than {LEAST_RATE / 1e3:g} kB a second.')
                file.write(piece)
                report(done)
        if size is not None and done < size:
            raise DownloadError(f'The download of {address} was cut off after {done:,} of {size:,} bytes.')
        file.flush()
        os.fsync(file.fileno())
