"""The demo, which simulates recordings, trains on them, tests with and without memory, and draws."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.apis import StreamingDetector
from mmevent.checkpoints.meta import checkpoint_meta
from mmevent.checkpoints.reading import write_checkpoint
from mmevent.compat.runner_state import bare_model
from mmevent.config import load_config
from mmevent.config.source_text import config_text
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.engine import run_test, run_training
from mmevent.io.opening import open_events
from mmevent.labels.recording_files import find_event_files
from mmevent.runtime.infer import detections_picture, infer_recording, result_files
from mmevent.runtime.recording_detections import iter_detections
from mmevent.simulation.demo_scenes import dataset_files, write_dataset
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import OutputGuard, make_output_folder, protecting_inputs, write_json, write_text
from mmevent.visualization.drawing import contact_sheet
from mmevent.visualization.writers import write_picture
from mmevent.workflows.common_options import DRAWN_SCORE


@protecting_inputs()
def run_demo(
    folder: str | Path = 'work_dirs/demo',
    config: str | Path = 'convlstm_demo',
    iterations: int | None = None,
    options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    *,
    work_dir: str | Path | None = None,
    iters: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Train and test a small detector on simulated recordings, as ``mmevent demo`` does. Nothing is downloaded.

    Args:
        folder, work_dir: Two names for the folder that gets ``config.py``, ``model.pth``, ``metrics.json``,
            ``detections.png`` and a video.
        config: Any of the ``*_demo`` configs, or a file.
        iterations, iters: Two names for the number of training steps. The config's schedule is stretched to fit.
        options, cfg_options: Two names for the settings to change, by their dotted keys.
        overwrite: Replace files that this function did not write. An input is never replaced.

    Returns:
        What ``metrics.json`` holds: ``mAP`` and ``mAP_without_memory`` on held-out simulated recordings.

    Example:
        >>> print(run_demo('work_dirs/demo', iters=100)['mAP'])  # doctest: +SKIP
    """
    folder = make_output_folder(Path(work_dir or folder).expanduser()).resolve()
    options = cfg_options or options or {}
    if iters is not None:
        iterations = iters
    if 'data_root' in options or 'work_dir' in options:
        raise InputError('The demo writes its own data and logs. Choose their folder with --work-dir.')
    cfg = load_config(config, dict(data_root=str(folder / 'data'), work_dir=str(folder / 'logs'), **options))
    if iterations is not None:
        cfg = load_config(cfg, {'setup.max_iters': iterations})
    config_path = folder / 'config.py'
    checkpoint = folder / 'model.pth'
    metrics_path = folder / 'metrics.json'
    picture_path = folder / 'detections.png'
    guard = OutputGuard('demo', overwrite=overwrite)
    guard.check(
        config_path, checkpoint, metrics_path, picture_path, *result_files('detections', folder, with_video=True)
    )
    with guard.writing(config_path, *dataset_files(folder / 'data')):
        write_text(config_path, config_text(cfg))
        print('Simulating recordings of moving and pausing objects...', flush=True)
        write_dataset(folder / 'data')

    runner = run_training(load_config(config_path), overwrite=overwrite)
    dataset = runner.train_dataloader.dataset
    meta = checkpoint_meta(cfg, record_of_dataset(dataset), dataset_meta=dataset.metainfo)
    with guard.writing(checkpoint):
        write_checkpoint(checkpoint, dict(state_dict=bare_model(runner).state_dict(), meta=meta))

    with_memory = _test(config_path, checkpoint, reset_memory='video')
    without_memory = _test(config_path, checkpoint, reset_memory='frame')
    metrics = dict(
        mAP=with_memory['event/mAP'],
        mAP_without_memory=without_memory['event/mAP'],
        protocol=with_memory['event/protocol'],
        data='simulated',
    )
    with guard.writing(metrics_path, picture_path):
        write_json(metrics_path, metrics)
        write_picture(picture_path, _draw(StreamingDetector(config_path, checkpoint), folder, guard))
    return metrics


def _test(config: Path, checkpoint: Path, reset_memory: str) -> dict[str, Any]:
    return run_test(load_config(config, {'model.reset_memory': reset_memory, 'log_level': 'WARNING'}), checkpoint)


def _draw(detector: StreamingDetector, folder: Path, guard: OutputGuard) -> np.ndarray:
    """Write the boxes and the video of the busiest test scene, and give a contact sheet of every fifth frame."""
    files = [open_events(path) for path in find_event_files(folder / 'data' / 'test').values()]
    file = max(files, key=len)
    infer_recording(detector, file, 'detections', folder, guard=guard)
    frames = islice(iter_detections(detector, file), 4, 40, 5)
    return contact_sheet([detections_picture(file, frame, detector, DRAWN_SCORE) for frame in frames])
