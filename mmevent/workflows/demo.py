"""Simulate, train, test with and without memory, and draw."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.apis import StreamingDetector
from mmevent.checkpoints.frame_record import RECORD_KEY
from mmevent.checkpoints.model_description import describe_model
from mmevent.checkpoints.reading import write_checkpoint
from mmevent.compat.runner_state import bare_model
from mmevent.config import find_config, load_config
from mmevent.config.source_text import config_text
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.engine import run_test, run_training
from mmevent.io.opening import open_events
from mmevent.labels.recording_files import find_event_files
from mmevent.runtime.infer import detections_picture, infer_recording, result_files
from mmevent.simulation.demo_scenes import dataset_files, write_dataset
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import OutputGuard, make_output_folder, write_json, write_text
from mmevent.visualization.drawing import contact_sheet
from mmevent.visualization.writers import write_picture


def run_demo(
    folder: Path,
    config: str | Path = 'convlstm_demo',
    iterations: int | None = None,
    options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Leave ``config.py``, ``model.pth``, ``metrics.json``, ``detections.png`` and a video in ``folder``.

    Args:
        iterations: Train for so many steps, with the config's schedule stretched to fit.
        overwrite: Replace files there that mmevent did not write.
    """
    folder = make_output_folder(folder).resolve()
    places = dict(data_root=str(folder / 'data'), work_dir=str(folder / 'logs'))
    if places.keys() & (options or {}).keys():
        raise InputError('The demo writes its own data and logs. Choose their folder with --work-dir.')
    cfg = load_config(config, {**places, **(options or {})})
    if iterations is not None:
        cfg = load_config(cfg, {'setup.max_iters': iterations})
    guard = OutputGuard('demo', [find_config(config)], overwrite)
    results = [folder / name for name in ('config.py', 'model.pth', 'metrics.json', 'detections.png')]
    config_path, checkpoint, metrics_path, picture_path = results
    guard.check(*results, *result_files('detections', folder, with_video=True))
    with guard.writing(config_path, *dataset_files(folder / 'data')):
        write_text(config_path, config_text(cfg))
        print('Simulating recordings of moving and pausing objects...', flush=True)
        write_dataset(folder / 'data')

    runner = run_training(load_config(config_path), overwrite=overwrite)
    dataset = runner.train_dataloader.dataset
    meta = {'dataset_meta': dataset.metainfo, RECORD_KEY: record_of_dataset(dataset), **describe_model(cfg)}
    with guard.writing(checkpoint):
        write_checkpoint(checkpoint, dict(state_dict=bare_model(runner).state_dict(), meta=meta))
    scores = {
        reset: run_test(load_config(config_path, {'model.reset_memory': reset, 'log_level': 'WARNING'}), checkpoint)
        for reset in ('video', 'frame')
    }
    metrics = dict(
        mAP=scores['video']['event/mAP'],
        mAP_without_memory=scores['frame']['event/mAP'],
        protocol=scores['video']['event/protocol'],
        data='simulated',
    )
    with guard.writing(metrics_path, picture_path):
        write_json(metrics_path, metrics)
        write_picture(picture_path, _draw(StreamingDetector(config_path, checkpoint), folder, guard))
    return metrics


def _draw(detector: StreamingDetector, folder: Path, guard: OutputGuard) -> np.ndarray:
    files = [open_events(path) for path in find_event_files(folder / 'data' / 'test').values()]
    file = max(files, key=len)  # The busiest scene.
    infer_recording(detector, file, 'detections', folder, guard=guard)
    frames = detector.stream().feed(file.read())[4::5][:8]
    return contact_sheet([detections_picture(file, frame, detector, 0.3) for frame in frames])
