"""Saving an export as one file, a folder or a zip archive."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmevent.utils.errors import warn
from mmevent.utils.outputs import OutputGuard, atomic_path, make_output_folder, write_text

Files = dict[str, str]
"""The text of each file, by its path inside the export."""
_FILE_OF_A_FRAME = re.compile(r'(.*_)\d{6,}(\.\w+)', re.DOTALL)


def _other_frames_files(paths: Iterable[Path]) -> list[Path]:
    """Find the files beside ``paths`` that are named like them, but for other frames."""
    paths = set(paths)
    series = set()
    for path in paths:
        found = _FILE_OF_A_FRAME.fullmatch(path.name)
        if found:
            series.add((path.parent, found.groups()))
    others = []
    for folder, around_number in series:
        for path in folder.iterdir():
            found = _FILE_OF_A_FRAME.fullmatch(path.name)
            if found and found.groups() == around_number and path not in paths:
                others.append(path)
    return sorted(others)


def _save_archive(files: Files, folders: Sequence[str], target: Path, guard: OutputGuard) -> None:
    with guard.writing(target), atomic_path(target) as partial, zipfile.ZipFile(partial, 'w') as archive:
        for name, text in files.items():
            archive.writestr(name, text, zipfile.ZIP_DEFLATED)
        for name in folders:
            archive.writestr(f'{name}/', '')


def save(content: str | Files, main_name: str, target: Path, guard: OutputGuard, folders: Sequence[str] = ()) -> None:
    """Write an archive if ``target`` ends in .zip, the main file alone if it has another suffix, else a folder.

    An archive or a folder also gets the empty ``folders``. A format with a file for each frame has no ``main_name``.
    """
    files = {main_name: content} if isinstance(content, str) else content
    if target.suffix.lower() == '.zip':
        _save_archive(files, folders, target, guard)
        return
    if main_name and target.suffix and not target.is_dir():
        with guard.writing(target):
            write_text(target, files[main_name])
        return
    texts = {target / name: text for name, text in files.items()}
    with guard.writing(*texts):
        for path, text in texts.items():
            write_text(path, text)
    for name in folders:
        make_output_folder(target / name)
    if main_name:
        return
    # A file of an earlier export would say that its frame has boxes.
    left = guard.remove_outdated(_other_frames_files(texts))
    if left:
        warn(
            f'{len(left)} files, such as {left[0]}, are for other frames. They are not as this command wrote them, so '
            'they stay, and an import of the folder will read them.'
        )
