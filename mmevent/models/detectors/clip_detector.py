"""The base of detectors with a memory: a ``ClipModel`` whose results are boxes in the sensor's pixels."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmevent.models.base import ClipModel, frame_places
from mmevent.models.clip_frames import Features, select_frames
from mmevent.representations.geometry import map_corners
from mmevent.runtime.selection import Selection
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError

# The columns of a table of detections. The four corners come first.
_SCORE = 4
_CONFIDENCE = 5
_LABEL = 6
_NUM_COLUMNS = 7


class ClipDetector(ClipModel):
    """The base of detectors with a memory. It trains on labelled frames, and a test gives ``pred_instances``.

    A subclass builds its parts, calls ``set_frozen``, and defines ``extract_feat``, ``frame_losses`` and the abstract
    members below. ``RecurrentDetector`` is an example.

    Args:
        reset_memory: When testing: at the start of each 'video', of each 'clip', or of each 'frame'.
        skip_unlabelled: When testing, save time by making no predictions for frames that are not scored.
        data_preprocessor: A ``ClipDataPreprocessor``.
        init_cfg: As everywhere in MMEngine.

    Attributes:
        score_threshold: Weaker detections are left out, whatever threshold the head has or lacks.
    """

    trains_on_labelled_only = True

    def __init__(self, reset_memory: str, skip_unlabelled: bool, data_preprocessor: nn.Module, init_cfg: Any) -> None:
        if data_preprocessor is None:
            data_preprocessor = dict(type='mmengine.BaseDataPreprocessor')  # As for any model of MMEngine.
        super().__init__(reset_memory, data_preprocessor, init_cfg)
        self.skip_unlabelled = skip_unlabelled
        self.score_threshold = 0.0

    @property
    @abstractmethod
    def num_classes(self) -> int:
        """How many classes the head tells apart."""

    @abstractmethod
    def head_outputs(self, features: Features) -> Any:
        """Run the head on the (N, C, H, W) features of single frames."""

    @abstractmethod
    def detect_frames(self, features: Features, samples: list[ClipDataSample]) -> list[InstanceData]:
        """Give the detections, in input pixels, of (N, C, H, W) features. Each frame comes with its clip's sample."""

    @abstractmethod
    def decode_frames(self, features: Features, size: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
        """Give corners (N, L, 4), class probabilities (N, L, K) and objectness (N, L) of all L locations, for export.

        ``size`` is the (height, width) of the padded frames.
        """

    def selection(self) -> Selection | None:
        """State the threshold and the NMS that lead from ``decode_frames`` to ``detect_frames``, for export.

        With None, export works them out, and warns if it cannot.
        """
        return None

    def frame_outputs(self, features: Features) -> dict[str, Tensor]:
        """Refuse, since each frame has another number of boxes."""
        raise InputError(f'{type(self).__name__} is a detector. Its results are the boxes of detect_frames.')

    def loss(self, clips: Tensor, samples: list[ClipDataSample]) -> dict[str, Any]:
        classes = (samples[0].dataset or {}).get('classes', ())
        if len(classes) > self.num_classes:
            raise InputError(
                f"The dataset has {len(classes)} classes, but the head's num_classes is {self.num_classes}. "
                'Make them agree.'
            )
        return super().loss(clips, samples)

    def _raw_outputs(self, features: Features) -> Any:
        return self.head_outputs(features)

    def _add_predictions(self, features: Features, samples: list[ClipDataSample]) -> None:
        """Give each sample the ``pred_instances`` of its frames, in sensor pixels."""
        places = frame_places(samples, self.skip_unlabelled)
        found: list[dict[int, Tensor]] = [{} for _ in samples]
        if places:
            results = self.detect_frames(select_frames(features, places), [samples[row] for row, _ in places])
            for (row, frame), table in zip(places, _tables_on_host(results)):
                if self.score_threshold:
                    table = table[table[:, _CONFIDENCE] >= self.score_threshold]
                found[row][frame] = table
        for sample, tables in zip(samples, found):
            sample.pred_instances = _join_frames(tables, sample.to_sensor)
            sample.set_metainfo(dict(skipped_unlabelled=self.skip_unlabelled))


def check_channels(clips: Tensor, expected: int, setting: str) -> None:
    """Refuse frames whose channels are not those that the config's ``setting`` states."""
    if clips.shape[2] != expected:
        raise InputError(
            f"The frames have {clips.shape[2]} channels, but the backbone's in_channels is {expected}. "
            f"Make RenderClip's representation and {setting} agree, and count the channels of any input layer."
        )


def _tables_on_host(results: list[InstanceData]) -> list[Tensor]:
    """Give each frame's detections as a table, through one copy from the device."""
    columns = [torch.cat([result.bboxes for result in results]).float()]
    for name in ('scores', 'confidences', 'labels'):
        values = [result.get(name, result.scores) for result in results]  # Most heads' confidence is their score.
        columns.append(torch.cat(values).float()[:, None])
    table = torch.cat(columns, 1).detach().cpu()
    return list(table.split([len(result) for result in results]))


def _join_frames(tables: dict[int, Tensor], to_sensor: np.ndarray) -> InstanceData:
    """Join the detections of a clip's frames. They stay on the CPU, where everything that reads them runs."""
    table = torch.cat([torch.zeros(0, _NUM_COLUMNS), *tables.values()])
    frames = np.array(list(tables), np.int64)
    counts = np.array([len(rows) for rows in tables.values()], np.int64)
    return InstanceData(
        bboxes=torch.from_numpy(map_corners(table[:, :4].numpy(), to_sensor)),
        scores=table[:, _SCORE].clone(),
        confidences=table[:, _CONFIDENCE].clone(),
        labels=table[:, _LABEL].long(),
        frame_inds=torch.from_numpy(np.repeat(frames, counts)),
    )
