"""What all detectors of clips share: carrying the lanes' states, choosing the frames, and mapping boxes back."""

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.logging import print_log
from mmengine.model import BaseModel
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from mmevent.models.compiling import compile_for_frames
from mmevent.models.lane_states import LaneStates
from mmevent.models.memories.blocks import check_state, is_time_major
from mmevent.models.step_guard import StepGuard
from mmevent.representations.geometry import map_corners
from mmevent.runtime.selection import Selection
from mmevent.structures import ClipDataSample, swap_order
from mmevent.utils.errors import InputError, check_choice

Features = tuple[Tensor, ...]
Place = tuple[int, int]
"""(row of the batch, frame of the clip)"""
_CONFIDENCE = 5


class ClipDetector(BaseModel):
    """The base of detectors with a memory. Training, testing, resuming, streaming and export use only this interface.

    A subclass builds its parts, calls ``set_frozen``, and defines the abstract members below.

    Args:
        reset_memory: When testing: at the start of each 'video', of each 'clip', or of each 'frame'.
        skip_unlabelled: When testing, save time by making no predictions for frames that are not scored.
        data_preprocessor: A ``ClipDataPreprocessor``.
        init_cfg: As everywhere in MMEngine.

    Attributes:
        states: The lanes' states for training, under 'loss', and for testing, under 'predict'.
        score_threshold: Weaker detections are left out, whatever threshold the head has or lacks.
    """

    def __init__(self, reset_memory: str, skip_unlabelled: bool, data_preprocessor: nn.Module, init_cfg: Any) -> None:
        super().__init__(data_preprocessor, init_cfg)
        check_choice('reset_memory', reset_memory, ('video', 'clip', 'frame'))
        self.reset_memory = reset_memory
        self.skip_unlabelled = skip_unlabelled
        self.freeze: tuple[str, ...] = ()
        self.score_threshold = 0.0
        self.states = dict(loss=LaneStates(), predict=LaneStates())
        self._warned_of_sampler = False

    @property
    @abstractmethod
    def num_classes(self) -> int: ...

    @abstractmethod
    def extract_feat(self, clips: Tensor, state: Any = None) -> tuple[Features, Any]:
        """From (B, T, C, H, W) clips and a state, or None for a fresh one, to such feature maps and the next state."""

    @abstractmethod
    def head_outputs(self, features: Features) -> Any:
        """What the head gives for the (N, C, H, W) features of single frames."""

    @abstractmethod
    def frame_losses(
        self, features: Features, frames: Sequence[tuple[ClipDataSample, int]], guard: StepGuard
    ) -> dict[str, Any]:
        """The losses of (N, C, H, W) features. Each comes with the sample of its clip, and its number in that."""

    @abstractmethod
    def detect_frames(self, features: Features, samples: list[ClipDataSample]) -> list[InstanceData]:
        """The detections, in input pixels, of (N, C, H, W) features. Each frame comes with the sample of its clip."""

    @abstractmethod
    def decode_frames(self, features: Features, size: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
        """For export: corners (N, L, 4), class probabilities (N, L, K) and objectness (N, L) of all L locations.

        ``size`` is the (height, width) of the padded frames.
        """

    def selection(self) -> Selection | None:
        """For export: the threshold and the NMS that lead from ``decode_frames`` to ``detect_frames``.

        With None, export works them out, and warns if it cannot.
        """
        return None

    def frame_parts(self) -> list[tuple[object, str]]:
        """The methods that ``compile=True`` compiles, each with its owner. They take frames, and keep no state."""
        return []

    def compile_parts(self, **options: Any) -> None:
        """Compile the layers that see single frames, for any number of them. The options are ``torch.compile``'s."""
        for owner, name in self.frame_parts():
            compile_for_frames(owner, name, options)

    def own_weights(self, weights: Mapping[str, Any]) -> Mapping[str, Any]:
        """A checkpoint's weights under this model's names, with any that it may do without."""
        return weights

    def set_frozen(self, names: str | Sequence[str]) -> None:
        """Keep these submodules from being trained."""
        self.freeze = (names,) if isinstance(names, str) else tuple(names)
        for name in self.freeze:
            check_choice(
                'freeze', name, [known for known, _ in self.named_modules() if known.count('.') <= name.count('.')]
            )
            self.get_submodule(name).requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> 'ClipDetector':
        super().train(mode)
        for name in self.freeze:
            self.get_submodule(name).eval()
        return self

    def forward(self, inputs: Tensor, data_samples: list[ClipDataSample] | None = None, mode: str = 'tensor') -> Any:
        """'loss' gives a dict of losses, 'predict' the samples with ``pred_instances``, 'tensor' the head's outputs."""
        check_choice('mode', mode, ('loss', 'predict', 'tensor'))
        inputs = swap_order(inputs, data_samples[0].get('order') if data_samples else None)
        if mode == 'tensor':
            return self.head_outputs(tuple(level.flatten(0, 1) for level in self.extract_feat(inputs)[0]))
        if not data_samples or not isinstance(data_samples[0], ClipDataSample):
            raise InputError(f"{type(self).__name__} takes clips. End the dataset's pipeline with PackClipInputs.")
        return self.loss(inputs, data_samples) if mode == 'loss' else self.predict(inputs, data_samples)

    def loss(self, clips: Tensor, samples: list[ClipDataSample]) -> dict[str, Any]:
        classes = (samples[0].dataset or {}).get('classes', ())
        if len(classes) > self.num_classes:
            raise InputError(
                f"The dataset has {len(classes)} classes, but the head's num_classes is {self.num_classes}. "
                'Make them agree.'
            )
        guard = StepGuard(self)
        features = self._carry(clips, samples, 'loss')
        places = _places(samples, labelled_only=True)
        # Heads reduce over ranks inside their loss, so a rank without a labelled frame must still call it once.
        chosen = places or [(0, 0)]
        losses = self.frame_losses(_select(features, chosen), [(samples[row], frame) for row, frame in chosen], guard)
        return guard.finish(losses if places else tree_map(lambda loss: loss * 0, losses))

    def predict(self, clips: Tensor, samples: list[ClipDataSample]) -> list[ClipDataSample]:
        divisor = getattr(self.data_preprocessor, 'pad_size_divisor', 1)
        if len({tuple(-(-side // divisor) for side in sample.img_shape) for sample in samples}) > 1:
            raise InputError(
                'One test batch has clips of several sizes, so their detections would depend on the batch. '
                'Give them one size with ClipResize or ClipPad(size=...), or set batch_size=1.'
            )
        if self.reset_memory == 'video':
            self._warn_of_independent_clips(samples)
            features = self._carry(clips, samples, 'predict')
        elif self.reset_memory == 'clip':
            features, _ = self.extract_feat(clips)
        else:
            features, _ = self.extract_feat(clips.flatten(0, 1)[:, None])
            features = tuple(level[:, 0].unflatten(0, clips.shape[:2]) for level in features)
        return self._detect(features, samples)

    def _detect(self, features: Features, samples: list[ClipDataSample]) -> list[ClipDataSample]:
        """Give each sample the ``pred_instances`` of its frames, in sensor pixels."""
        places = _places(samples, self.skip_unlabelled)
        found: list[list[tuple[int, Tensor]]] = [[] for _ in samples]
        if places:
            results = _on_host(self.detect_frames(_select(features, places), [samples[row] for row, _ in places]))
            for (row, frame), result in zip(places, results):
                if self.score_threshold:
                    result = result[result[:, _CONFIDENCE] >= self.score_threshold]
                found[row].append((frame, result))
        for sample, frames in zip(samples, found):
            sample.pred_instances = _join(frames, sample.to_sensor)
            sample.set_metainfo(dict(skipped_unlabelled=self.skip_unlabelled))
        return samples

    def _carry(self, clips: Tensor, samples: list[ClipDataSample], mode: str) -> Features:
        steps = max(sample.num_frames for sample in samples)
        states = self.states[mode]
        state = states.take(samples, may_restart=mode == 'loss')
        if state is not None and states.input_size not in (None, clips.shape[-2:]):
            raise InputError(
                f'The batch changed from {tuple(states.input_size or ())} to {tuple(clips.shape[-2:])} pixels while '
                'a lane carried a state. Give all clips one size with ClipResize or ClipPad(size=...).'
            )
        features, state = self.extract_feat(clips[:, :steps], state)
        check_state(state, len(clips), self)
        # A step that overflows in fp16 is skipped by the optimiser, but would poison its lanes for good.
        clean = (lambda tensor: tensor.detach().nan_to_num(0, 0, 0)) if mode == 'loss' else Tensor.detach
        states.keep(samples, tree_map(clean, state), steps)
        states.input_size = clips.shape[-2:]
        return features

    def _warn_of_independent_clips(self, samples: list[ClipDataSample]) -> None:
        if not self._warned_of_sampler and any(sample.start and not sample.streamed for sample in samples):
            self._warned_of_sampler = True
            print_log(
                "This sampler cannot carry the model's memory, so every clip is tested from a fresh state. For the "
                "real score use sampler=dict(type='VideoSampler'); if this is meant, set model.reset_memory='clip'.",
                'current',
                logging.WARNING,
            )


def _places(samples: list[ClipDataSample], labelled_only: bool) -> list[Place]:
    return [
        (row, frame)
        for row, sample in enumerate(samples)
        for frame in range(sample.num_frames)
        if not labelled_only or sample.labelled[frame]
    ]


def to_device(numbers: Sequence[int] | np.ndarray, device: torch.device) -> Tensor:
    """``torch.tensor(numbers, device=device)`` would wait for all the work that the device has been given."""
    return torch.from_numpy(np.asarray(numbers, np.int64)).to(device, non_blocking=True)


def _select(features: Features, places: list[Place]) -> Features:
    """These frames of each level, in its own memory layout."""
    batch, steps = features[0].shape[:2]
    if len(places) == batch * steps:
        return tuple(level.flatten(0, 1) if level.stride(2) > 1 else _channels_last(level) for level in features)
    rows, frames = np.array(places).T
    by_row, by_time = to_device(np.stack([rows * steps + frames, frames * batch + rows]), features[0].device)
    selected = []
    for level in features:
        level, index = (level.transpose(0, 1), by_time) if is_time_major(level) else (level, by_row)
        if level.stride(2) > 1:
            selected.append(level.flatten(0, 1).index_select(0, index))
        else:
            selected.append(level.movedim(2, -1).flatten(0, 1).index_select(0, index).movedim(-1, 1))
    return tuple(selected)


def _channels_last(level: Tensor) -> Tensor:
    return level.movedim(2, -1).flatten(0, 1).movedim(-1, 1)


def check_channels(clips: Tensor, expected: int, setting: str) -> None:
    if clips.shape[2] != expected:
        raise InputError(
            f"The frames have {clips.shape[2]} channels, but the backbone's in_channels is {expected}. "
            f"Make RenderClip's representation and {setting} agree."
        )


def _on_host(results: list[InstanceData]) -> list[Tensor]:
    """Each frame's detections as rows of corners, score, confidence and class, through one copy from the device."""
    names = ('scores', 'confidences', 'labels')  # Most heads have no other confidence than the score.
    corners = torch.cat([result.bboxes for result in results]).float()
    columns = [torch.cat([result.get(name, result.scores) for result in results]).float()[:, None] for name in names]
    return list(torch.cat([corners, *columns], 1).detach().cpu().split([len(result) for result in results]))


def _join(frames: list[tuple[int, Tensor]], to_sensor: np.ndarray) -> InstanceData:
    """The detections of a clip's frames. They stay on the CPU, where everything that reads them runs."""
    table = torch.cat([torch.zeros(0, 7), *(rows for _, rows in frames)])
    frame_inds = np.repeat([frame for frame, _ in frames], [len(rows) for _, rows in frames] or 0).astype(np.int64)
    return InstanceData(
        bboxes=torch.from_numpy(map_corners(table[:, :4].numpy(), to_sensor)),
        scores=table[:, 4].clone(),
        confidences=table[:, _CONFIDENCE].clone(),
        labels=table[:, 6].long(),
        frame_inds=torch.from_numpy(frame_inds),
    )
