"""The base of detectors with a memory: a ``ClipModel`` whose results are boxes in the sensor's pixels."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmevent.models.base import ClipModel, frame_places
from mmevent.models.clip_frames import Features, Place, select_frames
from mmevent.models.detectors.detection_table import as_instances, join_frames, tables_on_host
from mmevent.models.detectors.mirrored_pass import HeadLimits, merge_passes, mirror_clips
from mmevent.models.lane_states import LaneStates
from mmevent.runtime.selection import Selection
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import conform


class ClipDetector(ClipModel):
    """The base of detectors with a memory. It trains on labelled frames, and a test gives ``pred_instances``.

    A subclass builds its parts, calls ``set_frozen``, and defines ``extract_feat``, ``frame_losses`` and the abstract
    members below. ``RecurrentDetector`` is an example.

    Args:
        reset_memory: When testing: at the start of each 'video', of each 'clip', or of each 'frame'.
        skip_unlabelled: When testing, save time by making no predictions for frames that are not scored.
        data_preprocessor: A ``ClipDataPreprocessor``.
        init_cfg: As everywhere in MMEngine.
        tta: In tests and streams, merge the detections of a mirrored pass that has a memory of its own. Validation
            does not. Every subclass takes this keyword, even if its constructor does not name it.

    Attributes:
        score_threshold: Weaker detections are left out, whatever threshold the head has or lacks.
    """

    trains_on_labelled_only = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # `--tta` sets model.tta in any config, and a registry hands every key to the constructor.
        if 'tta' not in inspect.signature(cls.__init__).parameters:
            cls.__init__ = _taking_tta(cls.__init__)  # type: ignore[method-assign]

    def __init__(
        self, reset_memory: str, skip_unlabelled: bool, data_preprocessor: nn.Module, init_cfg: Any, tta: bool = False
    ) -> None:
        if data_preprocessor is None:
            data_preprocessor = dict(type='mmengine.BaseDataPreprocessor')  # As for any model of MMEngine.
        super().__init__(reset_memory, data_preprocessor, init_cfg)
        self.skip_unlabelled = skip_unlabelled
        self.score_threshold = 0.0
        self.tta = conform('model.tta', tta, bool)
        self.states['mirrored'] = LaneStates()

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
                'Make them agree, for example by listing the classes in setup.classes.'
            )
        return super().loss(clips, samples)

    def predict(self, clips: Tensor, samples: list[ClipDataSample]) -> list[ClipDataSample]:
        """Give each sample the ``pred_instances`` of its frames, in sensor pixels."""
        places = frame_places(samples, self.skip_unlabelled)
        tables = self._detect_places(clips, samples, places, 'predict')
        if self.tta:
            mirrored = self._detect_places(mirror_clips(clips, samples), samples, places, 'mirrored')
            limits = self._head_limits()
            for number, (row, _) in enumerate(places):
                passes = (tables[number], mirrored[number])
                tables[number] = merge_passes(*passes, samples[row], limits, self.score_threshold)
        found: list[dict[int, Tensor]] = [{} for _ in samples]
        for (row, frame), table in zip(places, tables):
            found[row][frame] = table
        for sample, of_clip in zip(samples, found):
            sample.pred_instances = join_frames(of_clip, sample.to_sensor)
            sample.set_metainfo(dict(skipped_unlabelled=self.skip_unlabelled))
        return samples

    def val_step(self, data: Any) -> list:
        """Predict without the mirrored pass, so that ``tta`` changes neither a training nor its best checkpoint."""
        tta = self.tta
        self.tta = False
        try:
            return super().val_step(data)
        finally:
            self.tta = tta

    def step_with_tta(
        self, frame: Tensor, sample: ClipDataSample, states: Any, threshold: float
    ) -> tuple[InstanceData, Any]:
        """Run a stream's (1, 1, C, H, W) frame in both passes. Give its detections, in input pixels, and both states.

        Args:
            states: What the call for the frame before gave, or None for a fresh start.
            threshold: The least confidence.
        """
        tables = []
        next_states = []
        for shown, state in zip((frame, mirror_clips(frame, [sample])), states or (None, None)):
            features, next_state = self.step_features(shown, state)
            tables += tables_on_host(self.detect_frames(features, [sample]), threshold)
            next_states.append(next_state)
        plain, mirrored = tables
        return as_instances(merge_passes(plain, mirrored, sample, self._head_limits(), threshold)), next_states

    def _raw_outputs(self, features: Features) -> Any:
        return self.head_outputs(features)

    def _detect_places(
        self, clips: Tensor, samples: list[ClipDataSample], places: list[Place], memory: str
    ) -> list[Tensor]:
        """Run one pass over a batch, and give a table of detections, in input pixels, for each of the places."""
        features = self._test_features(clips, samples, memory)
        if not places:
            return []
        results = self.detect_frames(select_frames(features, places), [samples[row] for row, _ in places])
        return tables_on_host(results, self.score_threshold)

    def _head_limits(self) -> HeadLimits:
        """Read the limits from ``selection``, or else from the ``test_cfg`` of the last part that has one."""
        stated = self.selection()
        if stated is not None:
            return HeadLimits(stated.score_thr, stated.max_per_img)
        cfg: Mapping[str, Any] = {}
        for module in self.modules():
            cfg = vars(module).get('test_cfg') or cfg
        nms = cfg.get('nms') or {}
        counts = [count for count in (cfg.get('max_per_img'), nms.get('max_num')) if count and count > 0]
        return HeadLimits(cfg.get('score_thr') or 0.0, min(counts, default=None))


def check_channels(clips: Tensor, expected: int, setting: str) -> None:
    """Refuse frames whose channels are not those that the config's ``setting`` states."""
    if clips.shape[2] != expected:
        raise InputError(
            f"The frames have {clips.shape[2]} channels, but the backbone's in_channels is {expected}. "
            f"Make RenderClip's representation and {setting} agree, and count the channels of any input layer."
        )


def _taking_tta(construct: Callable[..., None]) -> Callable[..., None]:
    """Give a constructor the keyword ``tta``."""

    @wraps(construct)
    def construct_with_tta(self: ClipDetector, *args: Any, tta: bool | None = None, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if tta is not None:
            self.tta = conform('model.tta', tta, bool)

    return construct_with_tta
