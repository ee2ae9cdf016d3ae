"""``frames.json``: the time of each frame that ``mmevent frames`` wrote. Labelling tools know no times."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from mmevent.events.events import Size, check_size
from mmevent.utils.errors import InputError, MissingInputError, warn
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import write_json

FILE_NAME = 'frames.json'
FORMAT_VERSION = 1


def _plain(name: str) -> str:
    """Reduce a name to its letters and digits, since tools replace the spaces and signs in it, each in its own way."""
    return re.sub(r'[\W_]+', '_', name.casefold()).strip('_')


def _file_names(address: str) -> list[str]:
    """The file's name in a path or a URL, as it stands and with its escapes undone. A name may hold % and =."""
    names = []
    for text in (address, unquote(address)):
        names.append(_plain(re.split(r'[/\\]|\?\w+=', text)[-1]))
    return names


def valid_text(text: object) -> str:
    """Put _ for each byte of a file's name that is not UTF-8. Neither tools nor terminals take such bytes."""
    return re.sub('[\ud800-\udfff]', '_', str(text))


@dataclass
class FrameTable:
    """The frames that a labelling tool was given.

    Frame ``n`` shows the ``window`` microseconds up to ``times[n]``. ``video`` names the video, if there is one.
    The times are on the ``clock`` 'file' or 'shifted'. The second is ``time_shift`` behind the first.
    If ``show`` is 'pictures', the frames are a camera's own, at their own times, and ``period`` is their usual gap.
    """

    recording: str
    sensor_size: Size
    period: int
    window: int
    times: list[int]
    clock: str = 'file'
    video: str | None = None
    time_shift: int = 0
    show: str = 'events'

    def __post_init__(self) -> None:
        self.recording = valid_text(self.recording)
        if self.video:
            self.video = valid_text(self.video)

    def picture_name(self, frame: int) -> str:
        return f'{self.recording}_{frame:06d}.png'

    def stem_in_tool(self, time: int) -> str:
        """What a tool calls the frame at ``time``, without a suffix. CVAT names the frames of a video itself."""
        prefix = 'frame' if self.video else self.recording
        return f'{prefix}_{self.frame_at[time]:06d}'

    def part(self, first: int, step: int = 1) -> 'FrameTable':
        """The table of a tool that was given every ``step``-th frame from ``first`` on."""
        self.time_of(first)
        return replace(self, times=self.times[first::step], period=self.period * step)

    @property
    def shown_size(self) -> Size:
        """The size of the frames in a tool. It is the sensor's, but a video is padded to even sides."""
        width, height = self.sensor_size
        if self.video:
            return width + width % 2, height + height % 2
        return width, height

    @cached_property
    def frame_at(self) -> dict[int, int]:
        """The number of the frame at each time."""
        return {time: frame for frame, time in enumerate(self.times)}

    def question_video(self, name: str) -> None:
        """Warn if the video that a tool names is not of this recording. It is easy to give the wrong table."""
        if _plain(self.recording) not in _plain(unquote(name)) and not self.is_video(name):
            warn(f'The labels are for {name}, but {FILE_NAME} is of {self.recording}. Are both of one recording?')

    def time_of(self, frame: float, first: int = 0) -> int:
        """Give the time of a tool's frame. ``first`` is the number that the tool gives to the first frame."""
        if frame != int(frame) or not first <= frame < len(self.times) + first:
            raise InputError(
                f'It has the frame {frame:g}, but the frames of {FILE_NAME} are {first} to '
                f'{len(self.times) + first - 1}. Give the {FILE_NAME} that was written with the labelled frames.'
            )
        return self.times[int(frame) - first]

    def time_of_digits(self, digits: str, first: int = 0) -> int:
        """Give the time of the picture for which ``digits_of_picture`` gave these."""
        return self.time_of(int(digits), first)

    def as_counted(self) -> 'FrameTable':
        """Give the table for formats that count frames and have no times."""
        return self

    def another_duration(self, seconds: float) -> InputError:
        """Give the error for labels of a video of another length."""
        return InputError(f'Its video lasts {seconds:g} s, unlike that of {FILE_NAME}. Give the right {FILE_NAME}.')

    @cached_property
    def _name_pattern(self) -> str:
        """The recording's name as tools change it. Label Studio puts a hash before it, and takes the signs out."""
        name = re.escape(_plain(self.recording))
        return rf'(?:{name}|(?:[0-9a-f]{{8}}_)+{name.replace("_", "_?")})'

    @cached_property
    def _picture_pattern(self) -> re.Pattern[str]:
        """A picture's name as tools change it. Roboflow appends a hash, and CVAT calls a video's pictures "frame"."""
        endings = '_png|_jpe?g|_bmp|_webp|_tiff?|_txt|_xml|_json|_rf_[0-9a-z]+'
        return re.compile(rf'(?:{self._name_pattern}_?|frame_?)?(\d{{1,9}})(?:{endings})*')

    def is_video(self, name: str) -> bool:
        """Whether a path or a URL is that of this recording's video."""
        return any(re.fullmatch(f'{self._name_pattern}_[0-9a-z]+', each) for each in _file_names(name))

    def digits_of_picture(self, name: str) -> str | None:
        """The number in a picture's name, with its zeros. A picture of another recording has none."""
        for each in _file_names(name):
            found = self._picture_pattern.fullmatch(each)
            if found:
                return found[1]
        return None

    def time_of_picture(self, name: str) -> int | None:
        """The time of a picture, or None if it is of another recording."""
        digits = self.digits_of_picture(name)
        if digits is None:
            return None
        return self.time_of(int(digits))

    def write(self, path: Path) -> None:
        content = dict(
            version=FORMAT_VERSION,
            recording=self.recording,
            sensor_size=self.sensor_size,
            period=self.period,
            window=self.window,
            clock=self.clock,
            time_shift=self.time_shift,
            video=self.video,
            show=self.show,
            frames=[dict(name=self.picture_name(frame), time=time) for frame, time in enumerate(self.times)],
        )
        write_json(path, content)

    @classmethod
    def read(cls, path: Path) -> 'FrameTable':
        """Read ``frames.json``, given its own path or that of its folder."""
        if path.is_dir():
            path = path / FILE_NAME
        if not path.is_file():
            raise MissingInputError(f'{path} does not exist. `mmevent frames` writes it beside the frames.')
        try:
            content = json.loads(path.read_bytes())
            check_version(content['version'], FORMAT_VERSION, path)
            times = [int(frame['time']) for frame in content['frames']]
            if not times or times != sorted(set(times)) or Path(content['recording']).name != content['recording']:
                raise ValueError('its times or its name have been changed')
            return cls(
                recording=content['recording'],
                sensor_size=check_size(content['sensor_size'], path),
                period=int(content['period']),
                window=int(content['window']),
                times=times,
                clock=content['clock'],
                video=content['video'],
                time_shift=int(content['time_shift']),
                show=content.get('show', 'events'),
            )
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f'{path} is not a table of frames ({error}). `mmevent frames` writes one.') from error
