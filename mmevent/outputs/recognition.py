"""Recognising results that no ledger lists: checkpoints, which say so themselves, and the files of mmevent 0.1."""

import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

_CSV_HEADER = b't,x,y,w,h,class_id,class_name,class_confidence\r\n'
_DEMO_FILES = ('config.py', 'model.pth', 'metrics.json', 'data/*/simulated_*', 'detections*')
_CHECKPOINT_MARKS = (b'mmevent_resume', b'mmevent_frames', b'converted_from', b"'mmevent'")


def _is_checkpoint(path: Path) -> bool:
    if path.suffix != '.pth':
        return False
    with zipfile.ZipFile(path) as archive:
        pickled = archive.read(next(name for name in archive.namelist() if name.endswith('/data.pkl')))
    return any(mark in pickled for mark in _CHECKPOINT_MARKS)


def _is_export(path: Path) -> bool:
    if path.suffix != '.onnx':
        return False
    with path.open('rb') as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 2**16, 0))  # The metadata comes last.
        return b'\x07mmevent' in file.read()


def _is_scores(path: Path) -> bool:
    return path.suffix == '.json' and 'event/protocol' in json.loads(path.read_bytes())


def _is_inferred(path: Path) -> bool:
    """``infer`` wrote the same boxes twice, as an array and as a table. A correction would show in only one."""
    name = path.stem.removesuffix('_bbox')
    if path.name not in (f'{name}_bbox.npy', f'{name}_bbox.csv', f'{name}.webm'):
        return False
    boxes = np.load(path.with_name(f'{name}_bbox.npy'), allow_pickle=False)
    with path.with_name(f'{name}_bbox.csv').open('rb') as table:
        return table.readline() == _CSV_HEADER and all(
            line.startswith(f'{t},{x:.3f},{y:.3f},{w:.3f},{h:.3f},{class_id},'.encode())
            for line, (t, x, y, w, h, class_id, *_) in zip(table, boxes.tolist(), strict=True)
        )


class UnlistedResults:
    """``path in UnlistedResults()`` tells whether the file shows by itself that mmevent wrote it."""

    def __init__(self) -> None:
        self._vouched: dict[Path, set[Path]] = {}

    def __contains__(self, path: Path) -> bool:
        for recognise in (self._is_vouched_for, _is_checkpoint, _is_export, _is_scores, _is_inferred):
            with suppress(Exception):  # Someone else's file can hold anything.
                if recognise(path):
                    return True
        return False

    def _is_vouched_for(self, path: Path) -> bool:
        path = path.absolute()
        for folder in path.parents:
            if folder not in self._vouched:
                self._vouched[folder] = set()
                for find in (_files_of_saved_run, _files_of_demo):
                    with suppress(OSError, ValueError, KeyError, TypeError):
                        self._vouched[folder] |= find(folder)
        return any(path in self._vouched[folder] for folder in path.parents)


def _unchanged_since(last_written: Path, paths: list[Path]) -> set[Path]:
    time = last_written.stat().st_mtime_ns
    return {path for path in paths if path.is_file() and path.stat().st_mtime_ns <= time}


def _files_of_saved_run(folder: Path) -> set[Path]:
    run = folder / 'run.json'
    names = json.loads(run.read_bytes())['recordings']
    files = [folder / file for name in names for file in (f'{name}_bbox.npy', f'labels/{name}_gt.npy')]
    return _unchanged_since(run, [run, *files])


def _files_of_demo(folder: Path) -> set[Path]:
    if 'mAP_without_memory' not in json.loads((folder / 'metrics.json').read_bytes()):
        return set()
    return _unchanged_since(folder / 'detections.png', [path for name in _DEMO_FILES for path in folder.glob(name)])
