"""A memory inside any stock MMDetection detector."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models.detectors import SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from mmevent.models.backbones.stems import feature_widths, fit_stem
from mmevent.models.base import ClipModel
from mmevent.models.clip_frames import Features
from mmevent.models.data_preprocessor import ClipDataPreprocessor
from mmevent.models.detectors.clip_detector import ClipDetector, check_channels
from mmevent.models.heads.decoding import decode_locations
from mmevent.models.heads.ignoring import ignoring
from mmevent.models.kinds import is_other_clip_model, model_class, with_usable_tta
from mmevent.models.memories.blocks import MemoryConfig
from mmevent.models.memories.branches import add_branches, make_branches
from mmevent.models.step_guard import StepGuard
from mmevent.structures import ClipDataSample
from mmevent.utils.errors import InputError, check_choice, warn
from mmevent.utils.typecheck import checked

_EVENTS_AS_COLOURS = 'takes_events_as_colours'
"""A buffer of a colour detector with three channels. It tells whether its weights are used to events as colours."""


@MODELS.register_module()
@checked
class DetectorWithMemory(ClipDetector):
    """Gives a memory to a single-frame detector, and calls that detector's own ``loss`` and ``predict``.

    The memory is a branch beside each feature map that starts at zero. So the whole starts as the detector itself,
    and it loads that detector's checkpoint as it is.

    Args:
        detector: The config of any MMDetection detector that has a ``backbone``.
        memory: The config of a memory block, such as ``dict(type='ConvLSTM')``. With None, there is no memory.
        after: Where the memory goes: after the 'backbone' or after the 'neck'.
        in_channels: Of the frames. If the backbone does not set its own, its stem is widened to fit.
        reset_memory: When testing: at the start of each 'video', of each 'clip', or of each 'frame'.
        skip_unlabelled: When testing, save time by making no predictions for frames that are not scored.
        freeze: Names of submodules not to train, such as 'detector' or 'detector.backbone'.
        data_preprocessor: The default pads as the detector's own does, and normalises colour pictures as that does.
        init_cfg: As everywhere in MMEngine.
        tta: In tests and streams, merge the detections of a mirrored pass that has a memory of its own.

    Example:
        ``model = dict(type='DetectorWithMemory', detector=dict(type='FCOS', ...), memory=dict(type='ConvGRU'))``
    """

    def __init__(
        self,
        detector: Mapping[str, Any],
        memory: MemoryConfig | None,
        after: str = 'backbone',
        in_channels: int | None = None,
        reset_memory: str = 'video',
        skip_unlabelled: bool = False,
        freeze: str | Sequence[str] = (),
        data_preprocessor: Mapping[str, Any] | None = None,
        init_cfg: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        tta: bool = False,
    ) -> None:
        check_choice('DetectorWithMemory.after', after, ('backbone', 'neck'))
        stock = MODELS.build(ConfigDict(copy.deepcopy(detector)))
        if isinstance(stock, ClipModel) or not hasattr(stock, 'backbone'):
            raise InputError(
                f'DetectorWithMemory needs a single-frame detector with a backbone, not {detector["type"]}.'
            )
        if data_preprocessor:
            preprocessor = ClipDataPreprocessor.like(MODELS.build(data_preprocessor))
        else:
            preprocessor = ClipDataPreprocessor.like(stock.data_preprocessor)
        super().__init__(reset_memory, skip_unlabelled, preprocessor, init_cfg, tta)
        self.detector = stock
        self.after = after
        self.in_channels = fit_stem(stock.backbone, detector.get('backbone', {}), in_channels)
        if not data_preprocessor:
            _fit_statistics(preprocessor, self.in_channels)
            if self.in_channels == 3 and preprocessor is not stock.data_preprocessor and preprocessor.expects_colours:
                self.register_buffer(_EVENTS_AS_COLOURS, torch.tensor(False))
                self._take_events_as_colours(False)
        widths = []
        if memory is not None:
            widths = feature_widths(stock, self._frame_features, self.in_channels)
        self.memories, self.projections = make_branches(widths, memory or {})
        self.set_frozen(freeze)

    @property
    def num_classes(self) -> int:
        # Of a two-stage detector, the last head counts. Its first has one class.
        return max(module.num_classes for module in self.detector.modules() if 'num_classes' in vars(module))

    def frame_parts(self) -> list[tuple[object, str]]:
        return [(part, 'forward') for name, part in self.detector.named_children() if name in ('backbone', 'neck')]

    def _frame_features(self, frames: Tensor) -> Sequence[Tensor]:
        if self.after == 'backbone':
            return self.detector.backbone(frames)
        return self.detector.extract_feat(frames)

    def extract_feat(self, clips: Tensor, state: Any = None) -> tuple[Features, Any]:
        check_channels(clips, self.in_channels, 'model.in_channels')
        levels = tuple(level.unflatten(0, clips.shape[:2]) for level in self._frame_features(clips.flatten(0, 1)))
        if not len(self.memories):
            return levels, ()
        return add_branches(levels, self.memories, self.projections, state)

    def _given(self, features: Features) -> Any:
        """Give a shallow copy of the detector that finds these features in any input. Streams can still share ours."""
        detector = copy.copy(self.detector)
        replaced = 'backbone' if self.after == 'backbone' else 'extract_feat'
        vars(detector)[replaced] = lambda _: features
        return detector

    def _stand_in_frames(self, features: Features, samples: Sequence[DetDataSample]) -> Tensor:
        """Make an input of zeros, from which a detector takes only the batch's shape and its device."""
        return features[0].new_zeros(()).expand(len(samples), self.in_channels, *samples[0].pad_shape)

    def head_outputs(self, features: Features) -> Any:
        if not hasattr(self.detector, 'bbox_head') or hasattr(self.detector, 'decoder'):
            raise InputError(f'{type(self.detector).__name__} has no dense head. Use a YOLOX, RTMDet or RetinaNet one.')
        return self.detector.bbox_head(self._head_inputs(features))

    def _head_inputs(self, features: Features) -> Any:
        """Run what lies between the memory and the head. The exporter cannot always trace the copy of ``_given``."""
        if self.after == 'neck':
            return features
        if type(self.detector).extract_feat is not SingleStageDetector.extract_feat:
            return self._given(features).extract_feat(features[0])
        if self.detector.with_neck:
            return self.detector.neck(features)
        return features

    def frame_losses(
        self, features: Features, frames: Sequence[tuple[ClipDataSample, int]], guard: StepGuard
    ) -> dict[str, Any]:
        samples = [sample[frame] for sample, frame in frames]
        for sample, (clip, _) in zip(samples, frames):
            sample.set_metainfo(clip.frame_metainfo())
        no_boxes = InstanceData(bboxes=features[0].new_zeros(0, 4))
        ignored = [sample.get('ignored_instances', no_boxes) for sample in samples]
        with guard.cleaning_heads(self.detector), ignoring(self.detector, ignored):
            return self._given(features).loss(self._stand_in_frames(features, samples), samples)

    def detect_frames(self, features: Features, samples: list[ClipDataSample]) -> list[InstanceData]:
        frames = [DetDataSample(metainfo=sample.frame_metainfo()) for sample in samples]
        results = self._given(features).predict(self._stand_in_frames(features, frames), frames, rescale=False)
        return [_in_float32(result.pred_instances) for result in results]

    def decode_frames(self, features: Features, size: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.head_outputs(features)
        return decode_locations(self.detector.bbox_head, outputs, size)

    def _take_events_as_colours(self, is_wanted: bool) -> None:
        if hasattr(self, _EVENTS_AS_COLOURS):
            self.get_buffer(_EVENTS_AS_COLOURS).fill_(is_wanted)
            self.data_preprocessor.spares_events = not is_wanted

    def _with_colour_flag(self, weights: Mapping[str, Any]) -> Mapping[str, Any]:
        """Add or remove the colour flag. Weights that lack it, and fit this backbone, took events as colours."""
        if not hasattr(self, _EVENTS_AS_COLOURS):
            return {key: value for key, value in weights.items() if key != _EVENTS_AS_COLOURS}
        backbone = self.detector.backbone.state_dict(prefix='detector.backbone.')
        fits = all(weights[key].shape == value.shape for key, value in backbone.items() if key in weights)
        return {_EVENTS_AS_COLOURS: torch.tensor(fits), **weights}

    def own_weights(self, weights: Mapping[str, Any]) -> Mapping[str, Any]:
        if any(key.startswith('detector.') for key in weights):
            return self._with_colour_flag(weights)
        fresh = {key: value for key, value in self.state_dict().items() if not key.startswith('detector.')}
        return fresh | {f'detector.{key}': value for key, value in weights.items()}

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        own = {}
        for key in list(state_dict):
            if key.startswith(prefix):
                own[key.removeprefix(prefix)] = state_dict.pop(key)
        if own:
            for key, value in self.own_weights(own).items():
                state_dict[prefix + key] = value
        if prefix + _EVENTS_AS_COLOURS in state_dict:
            self._take_events_as_colours(bool(state_dict[prefix + _EVENTS_AS_COLOURS]))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _fit_statistics(preprocessor: ClipDataPreprocessor, channels: int) -> None:
    """Drop a mean and std that are for other channels. Those of photographs would flatten event counts."""
    if any(values is not None and len(values) not in (1, channels) for values in (preprocessor.mean, preprocessor.std)):
        warn(
            f"The detector's mean and std are not for frames of {channels} channels, so frames are not normalised. "
            "To set your own, give model.data_preprocessor=dict(type='ClipDataPreprocessor', mean=..., std=...)."
        )
        preprocessor.mean = preprocessor.std = None


def _in_float32(found: InstanceData) -> InstanceData:
    found.bboxes = found.bboxes.float()
    found.scores = found.scores.float()
    return found


def build_clip_detector(config: Mapping[str, Any]) -> ClipDetector:
    """Build a config's model. A single-frame detector gets the interface of the others, and no memory."""
    config = with_usable_tta(config)
    kind = model_class(config)
    if kind is None or issubclass(kind, ClipDetector):
        return MODELS.build(config)
    if is_other_clip_model(config):
        raise InputError(f'{kind.__name__} is no detector, and gives no boxes. Run it with mmevent.StreamingModel.')
    model = DetectorWithMemory(config, None)
    model._take_events_as_colours(True)  # Its own preprocessor does so, when it is trained and tested.
    return model
