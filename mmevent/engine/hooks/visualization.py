"""A hook that draws during validation and testing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmevent.datasets.clip_pictures import clip_pictures
from mmevent.utils.errors import check_range
from mmevent.utils.outputs import OutputGuard
from mmevent.utils.typecheck import checked
from mmevent.visualization.writers import write_picture


@HOOKS.register_module()
@checked
class ClipVisualizationHook(Hook):
    """Draws labels and predictions on the model's input, and hands the pictures to the visualiser's back ends.

    The arguments are those of MMDetection's ``DetVisualizationHook``.

    Args:
        draw: Whether to draw at all.
        interval: When validating, draw the first clip of every so many batches. When testing, all frames are drawn.
        score_thr: The least score that is drawn.
        show: Open a window with each picture.
        wait_time: Seconds for which the window shows it.
        test_out_dir: When testing, save the pictures here instead: ``<work_dir>/<timestamp>/<test_out_dir>``,
            unless it is absolute. Every rank writes there, while back ends hear from rank 0 alone.
        overwrite: Replace pictures there that mmevent did not write.

    Example:
        >>> default_hooks = dict(visualization=dict(type='ClipVisualizationHook', draw=True, test_out_dir='pictures'))
    """

    def __init__(
        self,
        draw: bool = False,
        interval: int = 50,
        score_thr: float = 0.3,
        show: bool = False,
        wait_time: float = 0.0,
        test_out_dir: str | None = None,
        overwrite: bool = False,
    ) -> None:
        check_range('ClipVisualizationHook.interval', interval, 1)
        self.draw = draw
        self.interval = interval
        self.score_thr = score_thr
        self.show = show
        self.wait_time = wait_time
        self.test_out_dir = test_out_dir
        self._guard = OutputGuard('test', overwrite=overwrite)

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[Any]) -> None:
        if self.draw and batch_idx % self.interval == 0:
            self._publish(runner, 'val', data_batch['inputs'][0], outputs[0], None)

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[Any]) -> None:
        if not self.draw:
            return
        folder = None
        if self.test_out_dir is not None:
            folder = Path(runner.work_dir, runner.timestamp, self.test_out_dir)
        for inputs, sample in zip(data_batch['inputs'], outputs):
            self._publish(runner, 'test', inputs, sample, folder)

    def _publish(self, runner: Runner, stage: str, inputs: Any, sample: Any, folder: Path | None) -> None:
        for frame, picture in enumerate(clip_pictures(inputs, sample, self.score_thr), sample.start):
            name = sample.video_name.replace('/', '_')
            if self.show:
                runner.visualizer.show(picture[..., ::-1], win_name=name, wait_time=self.wait_time)
            if folder is not None:
                path = folder / f'{name}_{frame:06d}.png'
                with self._guard.writing(path):
                    write_picture(path, picture)
            elif stage == 'val':  # A viewer's slider then follows this frame through the training.
                runner.visualizer.add_image(f'val_{name}_{frame:06d}', picture[..., ::-1].copy(), step=runner.iter)
            else:  # A viewer's slider then runs through the frames of the video.
                runner.visualizer.add_image(f'test_{name}', picture[..., ::-1].copy(), step=frame)
