"""Recognising results by their content, where no list names them: checkpoints, and files in a folder without a list."""

import json
import os
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

_CSV_HEADER = b't,x,y,w,h,class_id,class_name,class_confidence\r\n'
_PICKLE_BYTES = 2**24
_SHEET_BORDER = 150
_DEMO_FILES = ('config.py', 'model.pth', 'metrics.json', 'data/*/simulated_*', 'detections*')


def _checkpoint_holds(*marks: bytes) -> Callable[[Path], bool]:
    """Make a test of whether a checkpoint's pickle holds one of ``marks``."""

    def holds(path: Path) -> bool:
        if not zipfile.is_zipfile(path):  # A cut checkpoint lacks its directory, but begins with its pickle.
            with path.open('rb') as file:
                start = file.read(_PICKLE_BYTES)
            return start.startswith(b'PK') and any(mark in start for mark in marks)
        with zipfile.ZipFile(path) as archive:
            pickled = archive.read(next(name for name in archive.namelist() if name.endswith('/data.pkl')))
        return any(mark in pickled for mark in marks)

    return holds


def _is_export(path: Path) -> bool:
    if path.suffix != '.onnx':
        return False
    with path.open('rb') as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 2**16, 0))  # The metadata comes last.
        return b'\x07mmevent' in file.read()


def _is_scores(path: Path) -> bool:
    return path.suffix == '.json' and 'event/protocol' in json.loads(path.read_bytes())


def _is_browsed(path: Path) -> bool:
    """Whether ``browse`` wrote a file. Its sheet has a grey border, and an editor would encode it in another way."""
    import cv2

    if not re.fullmatch(r'\d{3}_.+\.(png|webm)', path.name):
        return False
    content = path.read_bytes()
    if path.suffix == '.webm':
        return b'V_VP9' in content[:1024] and b'Lavf' in content[:1024]
    sheet = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    has_border = (sheet[[0, -1]] == _SHEET_BORDER).all() and (sheet[:, [0, -1]] == _SHEET_BORDER).all()
    return has_border and cv2.imencode('.png', sheet)[1].tobytes() == content


def _is_inferred(path: Path) -> bool:
    """Whether ``infer`` wrote a file. Its array and its table then agree, since a correction changes only one."""
    name = path.stem.removesuffix('_bbox')
    if path.name not in (f'{name}_bbox.npy', f'{name}_bbox.csv', f'{name}.webm'):
        return False
    boxes = np.load(path.with_name(f'{name}_bbox.npy'), allow_pickle=False)
    with path.with_name(f'{name}_bbox.csv').open('rb') as table:
        if table.readline() != _CSV_HEADER:
            return False
        for line, box in zip(table, boxes.tolist(), strict=True):
            t, x, y, w, h, class_id, track_id, score = box
            start = f'{t},{x:.3f},{y:.3f},{w:.3f},{h:.3f},{class_id},'.encode()
            end = f',{score:.5f}\r\n'.encode()
            if track_id or not line.startswith(start) or not line.endswith(end):
                return False
    return True


class UnlistedResults:
    """``path in UnlistedResults(command)`` tells whether the file shows by itself that this command wrote it."""

    def __init__(self, command: str) -> None:
        self._vouched: dict[Path, set[Path]] = {}
        self._find_vouched = _files_of_demo if command == 'demo' else _files_of_saved_run
        tests: dict[str, list[Callable[[Path], bool]]] = dict(
            train=[_checkpoint_holds(b'mmevent_resume', b'mmevent_frames', b"'mmevent'")],
            convert=[_checkpoint_holds(b'converted_from')],
            export=[_is_export],
            infer=[_is_inferred],
            browse=[_is_browsed],
            test=[_is_scores, self._is_vouched_for],
            demo=[self._is_vouched_for],
        )
        self._tests = tests.get(command, [])

    def __contains__(self, path: Path) -> bool:
        for recognise in self._tests:
            with suppress(Exception):  # Someone else's file can hold anything.
                if recognise(path):
                    return True
        return False

    def _is_vouched_for(self, path: Path) -> bool:
        """Whether a saved run or a demo in one of the folders above ``path`` counts it among its files."""
        path = path.absolute()
        for folder in path.parents:
            if folder not in self._vouched:
                self._vouched[folder] = set()
                with suppress(OSError, ValueError, KeyError, TypeError):
                    self._vouched[folder] = self._find_vouched(folder)
        return any(path in self._vouched[folder] for folder in path.parents)


def _unchanged_since(last_written: Path, paths: list[Path]) -> set[Path]:
    time = last_written.stat().st_mtime_ns
    return {path for path in paths if path.is_file() and path.stat().st_mtime_ns <= time}


def _files_of_saved_run(folder: Path) -> set[Path]:
    run = folder / 'run.json'
    content = json.loads(run.read_bytes())
    if 'provenance' in content:  # Such a run is always written with a list.
        return set()
    files = [run]
    for name in content['recordings']:
        files.append(folder / f'{name}_bbox.npy')
        files.append(folder / f'labels/{name}_gt.npy')
    return _unchanged_since(run, files)


def _files_of_demo(folder: Path) -> set[Path]:
    if 'mAP_without_memory' not in json.loads((folder / 'metrics.json').read_bytes()):
        return set()
    if _checkpoint_holds(b'mmevent_frames')(folder / 'model.pth'):  # Such a demo is always written with a list.
        return set()
    files: list[Path] = []
    for pattern in _DEMO_FILES:
        files.extend(folder.glob(pattern))
    return _unchanged_since(folder / 'detections.png', files)
