"""The network of an exported file in ONNX Runtime, and the description that the file holds."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.utils.errors import InputError, MissingInputError, check_choice, warn
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import note_input

FORMAT_VERSION = 4
"""Version 4 adds pictures. The file of a model of events alone has ``EVENTS_VERSION``, which older programs run."""
EVENTS_VERSION = 3
METADATA_KEY = 'mmevent'
DETECTOR_OUTPUTS = ('boxes', 'scores', 'objectness')
"""The outputs of a detector's file. The file of any other model lists its own, under ``outputs``."""
_CPU = 'CPUExecutionProvider'
_ONLY_ERRORS = 3


def _open_session(path: Path, providers: Sequence[Any], threads: int | None) -> Any:
    if importlib.util.find_spec('onnxruntime') is None:
        raise InputError('Running an ONNX file needs ONNX Runtime: pip install onnxruntime')
    import onnxruntime

    if not path.is_file():
        raise MissingInputError(f'{path} does not exist. `mmevent export` writes such a file.')
    note_input(path)
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    for name in names:
        check_choice('provider', name, onnxruntime.get_available_providers())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = _ONLY_ERRORS
    try:
        session = onnxruntime.InferenceSession(str(path), options, list(providers))
    except Exception as error:  # Its errors share no base class.
        if 'Unsupported model IR version' in str(error):
            raise InputError(
                f'{path} is in a newer version of ONNX than ONNX Runtime {onnxruntime.__version__} reads. '
                'Upgrade it: pip install --upgrade onnxruntime'
            ) from error
        raise InputError(f'{path} is damaged, or not ONNX ({str(error)[:200]}). Export it again.') from error
    _check_started(names, session.get_providers())
    return session


def _check_started(wanted: Sequence[str], started: Sequence[str]) -> None:
    """ONNX Runtime lists the providers that it was built with, and runs on the CPU if their libraries are missing."""
    missing = [name for name in wanted if name not in started]
    if not missing:
        return
    listed = ' and '.join(missing)
    message = f'ONNX Runtime could not start {listed}. Its libraries, such as CUDA and cuDNN, may be missing.'
    fallbacks = [name for name in wanted if name in started]
    if not fallbacks:
        raise InputError(f'{message} Install them, or choose {_CPU}.')
    warn(f'{message} The model runs on {fallbacks[0]}.')


def _plan_memory(session: Any, inputs: Mapping[str, np.ndarray]) -> None:
    """Run the network once, and free that run's memory. ONNX Runtime plans one block from it, and would keep both."""
    import onnxruntime

    options = onnxruntime.RunOptions()
    options.add_run_config_entry('memory.enable_memory_arena_shrinkage', 'cpu:0')
    session.run(None, inputs, options)


def _read_description(session: Any, path: object) -> dict[str, Any]:
    try:
        description = json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        message = '{path} has format version {found}. Upgrade mmevent to run it.'
        check_version(description['version'], FORMAT_VERSION, path, message)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f'{path} was not written by `mmevent export`, and does not say how to run it.') from error
    return description


def _zeros_for(port: Any) -> np.ndarray:
    """Make zeros for an input of a session, whose type is a text such as 'tensor(int64)'."""
    type_name = port.type.removeprefix('tensor(').removesuffix(')')
    if type_name == 'float':  # NumPy would take this for float64.
        type_name = 'float32'
    return np.zeros(port.shape, type_name)


class OnnxNetwork:
    """The network of an exported file, with its ``description``. It takes frames that are ready."""

    def __init__(
        self, path: str | Path, providers: str | Sequence[Any] | None = None, threads: int | None = None
    ) -> None:
        if isinstance(providers, str):
            providers = [providers]
        providers = providers or [_CPU]
        self.session = _open_session(Path(path).expanduser(), providers, threads)
        self.description = _read_description(self.session, path)
        self.output_names = tuple(self.description.get('outputs', DETECTOR_OUTPUTS))
        frame, *states = self.session.get_inputs()
        self.frame_shape = tuple(frame.shape)
        self.fresh_state = [_zeros_for(state) for state in states]
        self._input_names = [port.name for port in (frame, *states)]
        if providers == [_CPU]:
            _plan_memory(self.session, self._inputs(_zeros_for(frame), None))

    @property
    def unscaled_channels(self) -> int:
        """How many of a frame's last channels are neither normalised nor padded with ``pad_value``, but with zeros."""
        return self.description.get('unscaled_channels', 0)

    def padding(self) -> np.ndarray:
        """Make a (1, C, H, W) frame that is all padding."""
        frame = np.zeros(self.frame_shape, np.float32)
        frame[:, : frame.shape[1] - self.unscaled_channels] = self.description['pad_value']
        return frame

    def _inputs(self, frame: np.ndarray, state: Sequence[np.ndarray] | None) -> dict[str, np.ndarray]:
        state = state or self.fresh_state
        return dict(zip(self._input_names, [frame, *state]))

    def __call__(
        self, frame: np.ndarray, state: Sequence[np.ndarray] | None
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Give the outputs of one (1, C, H, W) frame, in the order of ``output_names``, and the next state."""
        results = self.session.run(None, self._inputs(frame, state))
        count = len(self.output_names)
        return [values[0, ...] for values in results[:count]], results[count:]


def lacking(description: Mapping[str, Any], path: object) -> str | None:
    """Say why a file with this description cannot be run on events, or give None if it can."""
    if description['version'] == 1:
        return (
            f'{path} has format version 1, which does not state its representation, window, resizing or thresholds. '
            'Its network still runs on frames that you make. To run it on events, export its checkpoint again.'
        )
    reasons = description['unsupported']
    if reasons:
        return f'{path} needs torch for {" and ".join(reasons)}. Take that out of its config, and export it again.'
    return None
