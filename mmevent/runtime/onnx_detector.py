"""Running an exported model, with the frames that its own description asks for."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.representations.geometry import map_corners
from mmevent.representations.rendering import render_events
from mmevent.runtime.exported_frames import ExportedGeometry, exported_representation
from mmevent.runtime.selection import Selection
from mmevent.runtime.settings import DetectionSettings, HasSettings
from mmevent.runtime.stream import FrameDetections, FrameStream
from mmevent.tracking.tracker import TrackerConfig
from mmevent.utils.errors import InputError, MissingInputError, check_choice, check_range, warn
from mmevent.utils.outputs import note_input

FORMAT_VERSION = 3
METADATA_KEY = 'mmevent'


def _open_session(path: Path, providers: Sequence[Any], threads: int | None) -> Any:
    if importlib.util.find_spec('onnxruntime') is None:
        raise InputError('Running an ONNX file needs ONNX Runtime: pip install onnxruntime')
    import onnxruntime

    if not path.is_file():
        raise MissingInputError(f'{path} does not exist. `mmevent export` writes such a file.')
    note_input(path)
    for provider in providers:  # ONNX Runtime would fall back to the CPU with only a warning.
        check_choice(
            'provider', provider if isinstance(provider, str) else provider[0], onnxruntime.get_available_providers()
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or 0, 3
    try:
        return onnxruntime.InferenceSession(str(path), options, list(providers))
    except Exception as error:  # Its errors share no base class.
        raise InputError(f'{path} is damaged, or not ONNX ({str(error)[:200]}). Export it again.') from error


def _plan_memory(session: Any, inputs: Mapping[str, np.ndarray]) -> None:
    """ONNX Runtime plans one block of memory from its first run, and would keep that run's own memory as well."""
    import onnxruntime

    options = onnxruntime.RunOptions()
    options.add_run_config_entry('memory.enable_memory_arena_shrinkage', 'cpu:0')
    session.run(None, inputs, options)


class OnnxNetwork:
    """The network of an exported file, with its ``description``. It takes frames that are ready."""

    def __init__(
        self, path: str | Path, providers: str | Sequence[Any] | None = None, threads: int | None = None
    ) -> None:
        providers = [providers] if isinstance(providers, str) else providers or ['CPUExecutionProvider']
        self.session = _open_session(Path(path).expanduser(), providers, threads)
        try:
            self.description: dict[str, Any] = json.loads(
                self.session.get_modelmeta().custom_metadata_map[METADATA_KEY]
            )
            is_newer = self.description['version'] > FORMAT_VERSION
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f'{path} was not written by `mmevent export`, and does not say how to run it.') from error
        if is_newer:
            raise InputError(f'{path} has format version {self.description["version"]}. Upgrade mmevent to run it.')
        frame, *states = self.session.get_inputs()
        self.frame_shape, self._names = tuple(frame.shape), [each.name for each in (frame, *states)]
        self.fresh_state = [np.zeros(each.shape, np.float32) for each in states]
        if providers == ['CPUExecutionProvider']:
            _plan_memory(self.session, dict(zip(self._names, [np.zeros(frame.shape, np.float32), *self.fresh_state])))

    def __call__(
        self, frame: np.ndarray, state: Sequence[np.ndarray] | None
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Gives the boxes, scores and objectness of one (1, C, H, W) frame, and the next state."""
        outputs = self.session.run(None, dict(zip(self._names, [frame, *(state or self.fresh_state)])))
        return [each[0] for each in outputs[:3]], outputs[3:]


def lacking(description: Mapping[str, Any], path: object) -> str | None:
    """Why events cannot be turned into boxes by this description, if they cannot."""
    if description['version'] == 1:
        return (
            f'{path} has format version 1, which does not state its representation, window, resizing or thresholds. '
            'Its network still runs on frames that you make. To run it on events, export its checkpoint again.'
        )
    if reasons := description['unsupported']:
        return f'{path} needs torch for {" and ".join(reasons)}. Take that out of its config, and export it again.'
    return None


class OnnxDetector(HasSettings):
    """An exported model that goes from events to boxes without torch. It holds no state: streams do.

    Args:
        path: From ``mmevent export``.
        providers: ONNX Runtime's, such as 'CUDAExecutionProvider' or a list of them. The default is the CPU.
        score_threshold: In place of the one in the file.
        threads: For ONNX Runtime on the CPU. The default is one for each core.

    Attributes:
        settings: How it goes from an event file to boxes.
        description: All that the file says of itself.
        network: Call it with a frame and a state to run the network alone. Files of version 1 allow only this.

    Example:
        >>> stream = OnnxDetector('model.onnx').stream((640, 480), tracker=True)
        >>> for frame in stream.feed(packet):
        ...     print(frame.boxes, frame.track_ids)
    """

    def __init__(
        self,
        path: str | Path,
        providers: str | Sequence[Any] | None = None,
        score_threshold: float | None = None,
        threads: int | None = None,
    ) -> None:
        check_range('score_threshold', score_threshold or 0, 0, 1)
        self.path = path
        self.network = OnnxNetwork(path, providers, threads)
        self.description = self.network.description
        self.settings = DetectionSettings.of_metadata(self.description, path).changed(score_threshold=score_threshold)
        if self.description['version'] == 1:
            warn(str(lacking(self.description, path)))

    @property
    def selection(self) -> Selection:
        return replace(Selection(**self.description['selection']), score_thr=self.settings.score_threshold or 0)

    def stream(
        self, sensor_size: Size | None = None, tracker: TrackerConfig | None = None, max_backlog: int | None = None
    ) -> OnnxStream:
        """A new, independent stream. The arguments are those of ``StreamingDetector.stream``."""
        if message := lacking(self.description, self.path):
            raise InputError(message)
        return OnnxStream(self, check_size(sensor_size or self.description['sensor_size']), tracker, max_backlog)


class OnnxStream(FrameStream):
    """One camera's stream through an exported model. ``OnnxDetector.stream`` makes one."""

    def __init__(
        self, detector: OnnxDetector, size: Size, tracker: TrackerConfig | None, max_backlog: int | None
    ) -> None:
        super().__init__(detector, size, tracker, max_backlog)
        stated = detector.description
        self._network = detector.network
        self._select = detector.selection
        self._representation = exported_representation(stated, detector.path)
        self._geometry = ExportedGeometry(stated, size)
        self._statistics = {
            name: np.array(stated[name], np.float32)[:, None, None] for name in ('mean', 'std') if name in stated
        }
        self._input = np.full(self._network.frame_shape, stated['pad_value'], np.float32)

    def _fill_input(self, time: int) -> None:
        events = self._buffer.load(0, np.array([time]), self._representation.lookback)
        frames = render_events(self._representation, events, self._geometry.nearest, 1)
        width, height = self._geometry.frame_size
        shown = self._input[..., :height, :width]
        shown[:] = self._geometry.finish(frames)
        if 'mean' in self._statistics:
            shown -= self._statistics['mean']
        if 'std' in self._statistics:
            shown /= self._statistics['std']

    def _detect(self, time: int, state: Any) -> tuple[FrameDetections, Any]:
        self._fill_input(time)
        (boxes, scores, objectness), state = self._network(self._input, state)
        boxes, *rest = self._select(boxes, scores, objectness, self._geometry.frame_size)
        return FrameDetections(time, map_corners(boxes, self._geometry.to_sensor), *rest), state
