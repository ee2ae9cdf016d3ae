"""Getting one model's published weights into the cache: downloading, checking and converting them."""

import os
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from mmevent.converters.published.catalogue import PublishedWeights
from mmevent.converters.published.places import Places, md5_of
from mmevent.utils.download import DownloadError, download
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.file_locks import trying_lock, waiting_for_lock
from mmevent.utils.outputs import make_output_folder

MIRROR_VARIABLE = 'MMEVENT_WEIGHTS_MIRROR'
MOST_BYTES = 400_000_000
"""The largest model has 18.5 million parameters, which take 222 MB together with Adam's two moments."""


def fetch_converted(weights: PublishedWeights) -> Path:
    """Give the converted copy of these weights, after making it if need be. One process works, and others wait."""
    places = Places(weights)
    copy = _ready_copy(places)  # This needs no lock, so a filled cache may be read-only.
    if copy is not None:
        return copy
    if weights.archive is not None and not places.files_by_hand():
        raise MissingInputError(
            f'mmevent knows no direct address for the weights of {weights.name}. {_remedy(weights, places)}'
        )
    with _working_alone(weights, places):
        copy = _ready_copy(places)  # Another process may have made it in the meantime.
        if copy is not None:
            return copy
        found = places.source()
        if found is None:
            copy = _download_and_convert(weights, places)
        else:
            copy = _convert_present(weights, places, *found)
    _say(f'{weights.name}: {_what_was_checked(weights)} The converted copy is {copy}')
    return copy


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _ready_copy(places: Places) -> Path | None:
    found = places.source()
    if found is None:
        return None
    _, md5 = found
    if zipfile.is_zipfile(places.copy(md5)):  # A copy that is missing or cut off is none.
        return places.copy(md5)
    return None


@contextmanager
def _working_alone(weights: PublishedWeights, places: Places) -> Iterator[None]:
    """Hold the model's lock, with an empty folder to work in that is removed afterwards."""
    try:
        make_output_folder(places.fetched)
    except InputError as error:
        raise InputError(f'The weights of {weights.name} cannot be cached. {error} MMEVENT_CACHE sets it.') from error
    with trying_lock(places.lock) as is_free:
        if not is_free:
            _say(f'{weights.name}: waiting for the process that is fetching its weights.')
    with waiting_for_lock(places.lock):
        shutil.rmtree(places.unfinished, ignore_errors=True)  # A killed process leaves its folder behind.
        make_output_folder(places.unfinished)
        try:
            yield
        finally:
            shutil.rmtree(places.unfinished, ignore_errors=True)


def _remedy(weights: PublishedWeights, places: Places) -> str:
    """Say how to get the weights by hand, and make the folder that they go into."""
    with suppress(OSError):
        places.own_folder.mkdir(parents=True, exist_ok=True)
    if weights.archive is not None:
        return f'Download {weights.archive} from {weights.address} and unpack it into {places.by_hand}'
    return f'Download {weights.address} yourself, and put it at {places.by_hand}'


def _what_was_checked(weights: PublishedWeights) -> str:
    if weights.md5_start is None:
        return 'no sum is known, so none was checked. The weights have the names and shapes of this model.'
    return f'the MD5 begins with {weights.md5_start}, which is as much of it as the authors publish.'


def _address(weights: PublishedWeights) -> str:
    """The authors' address, or the same path below the user's mirror."""
    mirror = os.environ.get(MIRROR_VARIABLE, '').strip()
    if not mirror:
        return weights.address
    if not mirror.lower().startswith(('https://', 'http://', 'file://')):
        raise InputError(f'{MIRROR_VARIABLE}={mirror} is no address. Begin it with https://, http:// or file://.')
    return mirror.removesuffix('/') + urlsplit(weights.address).path


def _download_and_convert(weights: PublishedWeights, places: Places) -> Path:
    """Download the weights, and keep them only if they pass every check."""
    address = _address(weights)
    arrived = places.unfinished / weights.file_name
    _say(f'{weights.name}: downloading {address}')
    try:
        download(address, arrived, MOST_BYTES)
        with arrived.open('rb') as file:
            if not file.read(2).startswith((b'PK', b'\x80')):  # As a torch file begins, in either of its formats.
                raise DownloadError(f'{address} gives no checkpoint. It may be an error page or a login page.')
        md5 = md5_of([arrived])
        copy = _convert(weights, places, arrived, md5)
    except InputError as error:
        cause = str(error).replace(str(arrived), address)
        raise InputError(f'{weights.name}: {cause} Nothing was kept. {_remedy(weights, places)}') from error
    arrived.replace(places.download(md5))
    return copy


def _convert_present(weights: PublishedWeights, places: Places, source: Path, md5: str) -> Path:
    """Convert the user's file, or an earlier download. Neither is changed, whatever is wrong with it."""
    try:
        return _convert(weights, places, source, md5)
    except InputError as error:
        raise InputError(
            f"{weights.name}: {error} It is left as it is. The authors' weights are at {weights.address} and any "
            f'others need `mmevent convert {weights.project}`.'
        ) from error


def _convert(weights: PublishedWeights, places: Places, source: Path, md5: str) -> Path:
    """Check the sum, convert as ``mmevent convert`` does, and check that the result is the named model."""
    if weights.md5_start is not None and not md5.startswith(weights.md5_start):
        raise InputError(f"{source} has the MD5 {md5}, but that of the authors' file begins with {weights.md5_start}.")
    import torch

    from mmevent.checkpoints.meta import source_of_settings
    from mmevent.checkpoints.reading import read_checkpoint
    from mmevent.converters.projects import convert_project

    converted = places.unfinished / 'converted.pth'
    with torch.random.fork_rng(devices=[]):  # A seeded program draws the same numbers, whether or not it converts.
        description = convert_project(weights.project, source, converted)
    found = source_of_settings(read_checkpoint(converted))
    if found != weights.name:
        raise InputError(f'{source} holds another model: {found or description}.')
    return converted.replace(places.copy(md5))
