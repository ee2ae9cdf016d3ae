"""Running an exported model on a stream of events, without torch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.runtime.clocked_stream import ClockedStream, FrameOutputs
from mmevent.runtime.exported_frames import ExportedFrameMaker
from mmevent.runtime.onnx_network import OnnxNetwork, lacking
from mmevent.runtime.settings import DetectionSettings, HasSettings
from mmevent.utils.errors import InputError


class OnnxStreamingModel(HasSettings):
    """An exported ``ClipModel`` that goes from events to its outputs without torch. It holds no state: streams do.

    For a detector, use the subclass ``OnnxDetector``.

    Args:
        path: From ``export_onnx``.
        providers: ONNX Runtime's, such as 'CUDAExecutionProvider' or a list of them. The default is the CPU.
        threads: For ONNX Runtime on the CPU. The default is one for each core.

    Attributes:
        settings: How it goes from an event file to frames.
        description: All that the file says of itself.
        network: Call it with a frame and a state to run the network alone.

    Example:
        >>> stream = OnnxStreamingModel('model.onnx').stream((640, 480))
        >>> for time, outputs in stream.feed(packet):
        ...     print(time, outputs['count'])
    """

    def __init__(
        self, path: str | Path, providers: str | Sequence[Any] | None = None, threads: int | None = None
    ) -> None:
        self.path = path
        self.network = OnnxNetwork(path, providers, threads)
        self.description = self.network.description
        self._check_kind()
        self.settings = DetectionSettings.of_metadata(self.description, path)

    def _check_kind(self) -> None:
        if 'outputs' not in self.description:
            raise InputError(f'{self.path} holds a detector. Run it with OnnxDetector.')

    def stream(self, sensor_size: Size | None = None, *, max_backlog: int | None = None) -> OnnxModelStream:
        """Start a new, independent stream. The arguments are those of ``StreamingModel.stream``."""
        return OnnxModelStream(self, self._size_of_stream(sensor_size), max_backlog)

    def _size_of_stream(self, sensor_size: Size | None) -> Size:
        """Give a new stream's size, or refuse a file that does not say how to make its frames."""
        message = lacking(self.description, self.path)
        if message:
            raise InputError(message)
        return check_size(sensor_size or self.description['sensor_size'])


class OnnxModelStream(ClockedStream[FrameOutputs]):
    """One camera's stream through an exported model. ``OnnxStreamingModel.stream`` makes one."""

    def __init__(self, model: OnnxStreamingModel, size: Size, max_backlog: int | None) -> None:
        super().__init__(model, size, max_backlog)
        self._network = model.network
        self._frames = ExportedFrameMaker(model.network, size, model.path)

    def _run_model(self, time: int, state: Any) -> tuple[FrameOutputs, Any]:
        outputs, state = self._network(self._frames.make(self._buffer, time, self._picture), state)
        return FrameOutputs(time, dict(zip(self._network.output_names, outputs))), state
