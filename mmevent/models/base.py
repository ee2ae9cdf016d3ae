"""The base of all models with a memory. It carries the lanes' states and chooses the frames, and knows no boxes."""

import logging
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import MODELS
from mmengine.logging import print_log
from mmengine.model import BaseModel
from torch import Tensor, nn
from torch.utils._pytree import tree_map, tree_map_only

from mmevent.models.clip_frames import Features, Place, select_frames
from mmevent.models.compiling import begin_graph_step, compile_for_frames, uses_cuda_graphs
from mmevent.models.data_preprocessor import ClipDataPreprocessor
from mmevent.models.lane_states import LaneStates
from mmevent.models.memories.blocks import check_state
from mmevent.models.step_guard import StepGuard
from mmevent.structures import ClipDataSample, LayerData, swap_order
from mmevent.utils.errors import InputError, check_choice


class ClipModel(BaseModel):
    """The base of models with a memory. Training, testing, resuming, streaming and export use only this interface.

    A subclass builds its layers, and defines ``extract_feat``, ``frame_losses`` and ``frame_outputs``. A test gives
    each sample ``pred_frames``: the outputs of its clip, on the CPU, with the frames as their first axis.

    Args:
        reset_memory: When testing: at the start of each 'video', of each 'clip', or of each 'frame'.
        data_preprocessor: A ``ClipDataPreprocessor``, or its config. The default neither normalises nor pads.
        init_cfg: As everywhere in MMEngine.

    Attributes:
        trains_on_labelled_only: Whether ``frame_losses`` gets only the frames that have box labels, or all frames.
        states: The lanes' states for training, under 'loss', and for testing, under 'predict'.

    Example:
        A network that learns the layer 'grey'::

            class Painter(ClipModel):
                def __init__(self, **settings):
                    super().__init__(**settings)
                    self.memory = ConvGRU(4)
                    self.head = nn.Conv2d(4, 1, 1)

                def extract_feat(self, clips, state=None):
                    hidden, state = self.memory(clips, state)
                    return (hidden,), state

                def frame_outputs(self, features):
                    return dict(grey=self.head(features[0])[:, 0])

                def frame_losses(self, features, frames, guard):
                    wanted = torch.stack([sample.layers['grey'][frame] for sample, frame in frames])
                    return dict(loss=(self.frame_outputs(features)['grey'] - wanted).abs().mean())
    """

    trains_on_labelled_only = False
    _has_cuda_graphs = False

    def __init__(
        self,
        reset_memory: str = 'video',
        data_preprocessor: nn.Module | Mapping[str, Any] | None = None,
        init_cfg: Any = None,
    ) -> None:
        if data_preprocessor is None:
            data_preprocessor = ClipDataPreprocessor(pad_size_divisor=1)
        elif isinstance(data_preprocessor, Mapping):
            data_preprocessor = MODELS.build(data_preprocessor)
        super().__init__(data_preprocessor, init_cfg)
        check_choice('reset_memory', reset_memory, ('video', 'clip', 'frame'))
        self.reset_memory = reset_memory
        self.freeze: tuple[str, ...] = ()
        self.states = dict(loss=LaneStates(), predict=LaneStates())
        self._warned_of_sampler = False

    @abstractmethod
    def extract_feat(self, clips: Tensor, state: Any = None) -> tuple[Features, Any]:
        """Turn (B, T, C, H, W) clips and a state into a tuple of such feature maps, and the next state.

        A state is tensors with the batch first, nested in any way. None, and zeros, must mean a fresh start.
        """

    @abstractmethod
    def frame_losses(
        self, features: Features, frames: Sequence[tuple[ClipDataSample, int]], guard: StepGuard
    ) -> dict[str, Any]:
        """Give the losses of the (N, C, H, W) features of single frames.

        Args:
            frames: For each of the N frames, the sample of its clip and its number in that clip.
            guard: ``guard.clean(outputs)`` makes outputs finite, for a loss that would fail on an overflow.
        """

    @abstractmethod
    def frame_outputs(self, features: Features) -> dict[str, Tensor]:
        """Give the results of the (N, C, H, W) features of single frames, by name, each with N as its first axis."""

    def checked_outputs(self, features: Features) -> dict[str, Tensor]:
        """Call ``frame_outputs``, and hold it to its contract. Half precision becomes float32, which NumPy can hold."""
        outputs = self.frame_outputs(features)
        method = f'{type(self).__name__}.frame_outputs'
        if not isinstance(outputs, Mapping) or not outputs:
            raise InputError(f'{method} must return a dict of tensors, such as dict(picture=...).')
        checked = {}
        for name, values in outputs.items():
            if not isinstance(values, Tensor) or values.shape[:1] != features[0].shape[:1]:
                raise InputError(f'{method} must give {name!r} as a tensor whose first axis is the frames.')
            if values.is_floating_point() and values.element_size() < 4:
                values = values.float()
            checked[name] = values
        return checked

    def step_features(self, frame: Tensor, state: Any) -> tuple[Features, Any]:
        """Run (B, 1, C, H, W) clips of one frame, as a stream does. Give (B, C, H, W) features and the next state."""
        features, state = self._checked_features(frame, state)
        return tuple(level[:, 0] for level in features), state

    def frame_parts(self) -> list[tuple[object, str]]:
        """List the methods that ``compile=True`` compiles, each with its owner. They take frames, and keep no state."""
        return []

    def compile_parts(self, **options: Any) -> None:
        """Compile the layers that see single frames, for any number of them. The options are ``torch.compile``'s."""
        for owner, name in self.frame_parts():
            compile_for_frames(owner, name, options)
            self._has_cuda_graphs |= uses_cuda_graphs(options)

    def own_weights(self, weights: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give a checkpoint's weights this model's names, and add any that a checkpoint may lack."""
        return weights

    def set_frozen(self, names: str | Sequence[str]) -> None:
        """Keep these submodules from being trained. Call it once they are built."""
        if isinstance(names, str):
            names = [names]
        self.freeze = tuple(names)
        for name in self.freeze:
            depth = name.count('.')
            check_choice('freeze', name, [known for known, _ in self.named_modules() if known.count('.') <= depth])
            self.get_submodule(name).requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> 'ClipModel':
        super().train(mode)
        for name in self.freeze:
            self.get_submodule(name).eval()
        return self

    def forward(self, inputs: Tensor, data_samples: list[ClipDataSample] | None = None, mode: str = 'tensor') -> Any:
        """Run a batch: 'loss' gives the losses, 'predict' the samples with their results, and 'tensor' raw outputs."""
        check_choice('mode', mode, ('loss', 'predict', 'tensor'))
        if data_samples:
            inputs = swap_order(inputs, data_samples[0].get('order'))
        if mode == 'tensor':
            features, _ = self._checked_features(inputs)
            return self._lasting(self._raw_outputs(tuple(level.flatten(0, 1) for level in features)))
        if not data_samples or not isinstance(data_samples[0], ClipDataSample):
            raise InputError(f"{type(self).__name__} takes clips. End the dataset's pipeline with PackClipInputs.")
        if mode == 'loss':
            return self.loss(inputs, data_samples)
        return self.predict(inputs, data_samples)

    def loss(self, clips: Tensor, samples: list[ClipDataSample]) -> dict[str, Any]:
        """Give the losses of a batch, and keep its lanes' states for the next one."""
        guard = StepGuard(self)
        features = self._carry(clips, samples, 'loss')
        places = frame_places(samples, self.trains_on_labelled_only)
        # Heads reduce over ranks inside their loss, so a rank without a labelled frame must still call it once.
        chosen = places or [(0, 0)]
        frames = [(samples[row], frame) for row, frame in chosen]
        losses = self.frame_losses(select_frames(features, chosen), frames, guard)
        if not isinstance(losses, Mapping) or not any('loss' in name for name in losses):
            raise InputError(
                f"{type(self).__name__}.frame_losses must return a dict with 'loss' in at least one name, such as "
                'dict(loss_count=...). Only those entries are trained on.'
            )
        if not places:
            losses = tree_map(lambda loss: loss * 0, losses)
        return guard.finish(losses)

    def predict(self, clips: Tensor, samples: list[ClipDataSample]) -> list[ClipDataSample]:
        """Give each sample the results of its frames, with the memory that ``reset_memory`` allows."""
        self._add_predictions(self._test_features(clips, samples, 'predict'), samples)
        return samples

    def _test_features(self, clips: Tensor, samples: list[ClipDataSample], memory: str) -> Features:
        """Extract the features as ``reset_memory`` allows. ``memory`` is the key of the lanes' states."""
        self._check_one_size(samples)
        if self.reset_memory == 'video':
            self._warn_of_independent_clips(samples)
            return self._carry(clips, samples, memory)
        if self.reset_memory == 'clip':
            features, _ = self._checked_features(clips)
            return features
        features, _ = self._checked_features(clips.flatten(0, 1)[:, None])
        return tuple(level[:, 0].unflatten(0, clips.shape[:2]) for level in features)

    def _raw_outputs(self, features: Features) -> Any:
        return self.frame_outputs(features)

    def _add_predictions(self, features: Features, samples: list[ClipDataSample]) -> None:
        outputs = self.checked_outputs(select_frames(features, frame_places(samples, labelled_only=False)))
        lengths = [sample.num_frames for sample in samples]
        by_clip = {name: values.detach().cpu().split(lengths) for name, values in outputs.items()}
        for row, sample in enumerate(samples):
            # Pickling a view would store the whole batch.
            sample.pred_frames = {name: parts[row].clone() for name, parts in by_clip.items()}
            if 'layers' in sample:  # Without the clip's padding, so that a metric can compare the two.
                layers = {name: values[: sample.num_frames] for name, values in sample.layers.items()}
                sample.layers = LayerData(**layers)

    def _lasting(self, values: Any) -> Any:
        """Copy tensors that outlive their step, if the next step's CUDA graphs might overwrite them."""
        if not self._has_cuda_graphs:
            return values
        return tree_map_only(Tensor, Tensor.clone, values)

    def _checked_features(self, *clips_and_state: Any) -> tuple[Features, Any]:
        """Call ``extract_feat``, and hold it to its contract. Every step starts here, in a stream too."""
        if self._has_cuda_graphs:
            begin_graph_step(self.parameters())
        result = self.extract_feat(*clips_and_state)
        if not _is_features_and_state(result, clips_and_state[0]):
            raise InputError(
                f'{type(self).__name__}.extract_feat must return (features, state). The features are a tuple of '
                'tensors of the shape (B, T, C, ...), even if there is only one: return (hidden,), state.'
            )
        features, state = result
        return features, self._lasting(state)

    def _carry(self, clips: Tensor, samples: list[ClipDataSample], mode: str) -> Features:
        """Extract the features from the state that each lane had, and keep the state that it has then."""
        steps = max(sample.num_frames for sample in samples)
        states = self.states[mode]
        state = states.take(samples, may_restart=mode == 'loss')
        if state is not None and states.input_size not in (None, clips.shape[-2:]):
            raise InputError(
                f'The batch changed from {tuple(states.input_size or ())} to {tuple(clips.shape[-2:])} pixels while '
                'a lane carried a state. Give all clips one size with ClipResize or ClipPad(size=...).'
            )
        features, state = self._checked_features(clips[:, :steps], state)
        check_state(state, len(clips), self)
        state = tree_map(Tensor.detach, state)
        if mode == 'loss':
            # A step that overflows in fp16 is skipped by the optimiser, but would poison its lanes for good.
            state = tree_map(lambda tensor: tensor.nan_to_num(0, 0, 0), state)
        states.keep(samples, state, steps)
        states.input_size = clips.shape[-2:]
        return features

    def _check_one_size(self, samples: list[ClipDataSample]) -> None:
        divisor = getattr(self.data_preprocessor, 'pad_size_divisor', 1)
        padded_sizes = set()
        for sample in samples:
            padded_sizes.add(tuple(math.ceil(side / divisor) for side in sample.img_shape))
        if len(padded_sizes) > 1:
            raise InputError(
                'One test batch has clips of several sizes, so their results would depend on the batch. '
                'Give them one size with ClipResize or ClipPad(size=...), or set batch_size=1.'
            )

    def _warn_of_independent_clips(self, samples: list[ClipDataSample]) -> None:
        if not self._warned_of_sampler and any(sample.start and not sample.streamed for sample in samples):
            self._warned_of_sampler = True
            print_log(
                "This sampler cannot carry the model's memory, so every clip is tested from a fresh state. For the "
                "real score use sampler=dict(type='VideoSampler'); if this is meant, set model.reset_memory='clip'.",
                'current',
                logging.WARNING,
            )


def frame_places(samples: list[ClipDataSample], labelled_only: bool) -> list[Place]:
    """List the frames of a batch, clip by clip, without those that only pad a short clip."""
    places = []
    for row, sample in enumerate(samples):
        for frame in range(sample.num_frames):
            if not labelled_only or sample.labelled[frame]:
                places.append((row, frame))
    return places


def _is_features_and_state(result: Any, clips: Tensor) -> bool:
    if not isinstance(result, tuple | list) or len(result) != 2:
        return False
    features = result[0]
    if not isinstance(features, tuple | list) or not features:
        return False
    return all(isinstance(level, Tensor) and level.ndim > 2 and len(level) == len(clips) for level in features)
