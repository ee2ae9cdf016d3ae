"""Turning videos and pictures, with their labels, into simulated recordings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmevent.datasets.label_checks import CLOCKS
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.io.opening import open_events
from mmevent.labels import class_lists
from mmevent.labels.frame_table import valid_text
from mmevent.labels.importing import check_classes
from mmevent.labels.model_labels import joined_words
from mmevent.labels.recording_files import is_box_file, walk_files
from mmevent.simulation import SensorSettings, fit_sensor, simulate_events
from mmevent.utils.errors import InputError, check_choice, check_range, warn
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import (
    OutputGuard,
    make_output_folder,
    progress_bar,
    protecting_inputs,
    reading_earlier_results,
    write_text,
)
from mmevent.workflows.simulate.files import SceneFiles, question_earlier_parts
from mmevent.workflows.simulate.footage import Footage, SceneOptions, still_scene, video_scenes
from mmevent.workflows.simulate.scenes import Scene, TimedPictures
from mmevent.workflows.simulate.source_labels import LabelOptions
from mmevent.workflows.simulate.sources import SourceReader, own_pictures
from mmevent.workflows.simulate.tally import Tally

SENSOR_FILE = 'sensor.json'


@dataclass(frozen=True)
class Simulated:
    """What ``simulate_recordings`` made.

    Attributes:
        paths: The event file of each recording. Its other files lie beside it.
        events: How many events they hold together.
        classes: The names of the classes in the order of their ids, if they are known.
        sensor: The settings that were used.
        ledger: What was dropped, moved or made up.
        summary: The lines that the command prints.
    """

    paths: list[Path]
    events: int
    classes: list[str]
    sensor: SensorSettings
    ledger: Ledger
    summary: list[str]


@protecting_inputs()
def simulate_recordings(
    source: str | Path,
    out: str | Path,
    *,
    fps: float | None = None,
    labels: str | Path | None = None,
    classes: Sequence[str] = (),
    like: str | Path | None = None,
    sensor: str | Path | SensorSettings | None = None,
    seed: int = 0,
    size: Size | None = None,
    steps: int | None = None,
    find_cuts: bool = True,
    picture_range: Sequence[int] | None = None,
    split: float | None = None,
    duration: float | None = None,
    keep_pictures: float | None = None,
    name: str | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    format: str | None = None,
    skip: Sequence[str] = (),
    no_empty: bool = False,
    count_from: int | None = None,
    label_size: Size | None = None,
    label_time_unit: str | None = None,
    clock: str = 'auto',
    overwrite: bool = False,
) -> Simulated:
    """Simulate event recordings from videos or pictures, with their labels, as ``mmevent simulate`` does.

    Args:
        source: A video, a folder of videos, a folder or a list of pictures, a recording that has pictures, a still
            picture, or the folder or the JSON file of a COCO or COCO-VID dataset.
        out: The folder to write to.
        fps: Pictures a second, in place of the source's own times. For a still, it is the labels a second.
        labels: A file, a folder or a zip archive that ``import_labels`` reads, or a box file.
        classes: The names of the classes, in the order of their ids. The default is what the labels state.
        like: A real recording with pictures, to which the sensor is fitted. The fit is saved as ``sensor.json``.
        sensor: Settings, their file, or the preset 'default', 'clean' or 'noisy'.
        seed: Decides the noise, each pixel's flaws and the motion of stills.
        size: The sensor's (width, height). The default is a video's own, and 320x240 for stills.
        steps: From one picture to the next. 1 fills nothing in. The default is as many as the motion needs.
        find_cuts: Give no events for the change at a scene cut. ``--no-cuts`` turns that off.
        picture_range: The first and the last picture to use, counted from 0.
        split: Cut a video into recordings of so many seconds.
        duration: The seconds of a still's recording. The default is 2.
        keep_pictures: Also write so many pictures a second, for a model that takes both.
        name: Of the recording, in place of the source's.
        time_unit: Of the times in a list of pictures, or in their names: 's', 'ms', 'us' or 'ns'.
        camera: In a recording with several, as for ``open_events``.
        format, skip, no_empty, label_time_unit: As for ``import_labels``.
        count_from: The number that the labels give to the first picture, 0 or 1.
        label_size: The size of the pictures that were labelled, if it is another and the labels do not state it.
        clock: That of labels with times, where a recording has two: 'auto', 'file' or 'shifted'.
        overwrite: Replace files that this function did not write. An input is never replaced.

    Returns:
        The recordings' files, and a summary.

    Example:
        ::

            made = simulate_recordings('walk.mp4', 'data/train', labels='gt.txt', classes=['person'], split=10)
            print(made.paths, made.events)
    """
    source = Path(source).expanduser()
    out = Path(out).expanduser()
    label_path = None
    if labels is not None:
        label_path = Path(labels).expanduser()
    if isinstance(skip, str):
        skip = [skip]
    if size is not None:
        size = check_size(size, '--size')
    if label_size is not None:
        label_size = check_size(label_size, '--label-size')
    scene_options = SceneOptions(fps, size, steps, find_cuts, picture_range, split, duration, seed)
    scene_options.check()
    if keep_pictures is not None:
        check_range('--keep-pictures', keep_pictures, 0.001, 10_000)
    check_classes(classes)
    check_choice('--clock', clock, CLOCKS)
    check_choice('--count-from', count_from, (None, 0, 1))
    if like is not None and sensor is not None:
        raise InputError('--like and --sensor both say which sensor to use. Give one of them.')
    if not isinstance(sensor, SensorSettings):
        sensor = SensorSettings.load(sensor or 'default')

    ledger = Ledger(source)
    label_options = LabelOptions(classes, skip, format, no_empty, count_from, label_size, label_time_unit, clock)
    reader = SourceReader(fps, time_unit, camera, label_options, ledger)
    with ledger.deferred():
        footage = _named(reader.read(source, label_path), name)
    classes = list(reader.options.classes)
    scenes = _scenes(footage, scene_options)
    if classes and not any(scene.is_labelled for scene in scenes):
        raise InputError(f'--classes names the classes of labels, but {source} has none. Give --labels too.')

    guard = OutputGuard('simulate', [source, label_path, like], overwrite)
    all_files = [SceneFiles(scene, out, guard, keep_pictures) for scene in scenes]
    guard.check(*(files.events for files in all_files))
    for files in all_files:
        files.check()
    class_list = _class_list(out, classes, all_files, guard)
    make_output_folder(out)

    about: dict[str, object] = dict(seed=seed)
    if label_path is not None:
        about['labels'] = str(label_path.absolute())
    about_fit: list[str] = []
    if like is not None:
        like = Path(like).expanduser()
        about['like'] = str(like.absolute())
        with guard.writing(out / SENSOR_FILE), progress_bar('Fitting the sensor', None):
            pictures = own_pictures(like, camera)
            fit = fit_sensor(open_events(like, camera=camera), pictures, steps=steps)
            sensor = fit.settings
            sensor.save(out / SENSOR_FILE)
        about['fit'] = dict(event_ratio=fit.event_ratio, correlation=fit.correlation)
        about_fit = [*fit.summary(), f'To use this sensor again, give --sensor {out / SENSOR_FILE}']
    if class_list:
        with guard.writing(out / class_lists.FILE_NAME):
            write_text(out / class_lists.FILE_NAME, ''.join(f'{each}\n' for each in class_list))

    tally = _write_all(all_files, sensor, about, ledger)
    question_earlier_parts(all_files)
    summary = [*about_fit, *tally.lines(classes), *ledger.summary()]
    labellers = joined_words(str(each.model_labels.labeller) for each in footage if each.model_labels is not None)
    if labellers:
        summary.append(f'The labels are {labellers}.')
    for each in footage:
        summary += [f'{each.source}: {line}' for line in each.pictures.ledger.summary()]
    paths = [files.events for files in all_files]
    summary.append(str(paths[0]))
    if len(paths) > 1:
        summary[-1] += f' to {paths[-1].relative_to(out)}'
    return Simulated(paths, tally.events, classes, sensor, ledger, [valid_text(line) for line in summary])


def _named(footage: list[Footage], name: str | None) -> list[Footage]:
    if name is None:
        return footage
    if len(footage) > 1:
        raise InputError(f'--name is for one video or picture, but the source has {len(footage)}. Leave it out.')
    if Path(name).name != name or not name or name.startswith('.'):
        raise InputError(f'--name {name!r} must be the plain beginning of a file name, such as walk.')
    return [replace(footage[0], name=name)]


def _scenes(footage: list[Footage], options: SceneOptions) -> list[Scene]:
    """Divide the footage into recordings, and question options that do nothing or that distort it."""
    videos = [each for each in footage if not each.is_still]
    if not videos and (options.picture_range or options.split or options.steps):
        raise InputError('--range, --split and --steps are for videos, but the source has only single pictures.')
    if len(videos) == len(footage) and options.duration:
        raise InputError('--duration is for still pictures. For a part of a video, give --range FIRST LAST.')
    scenes = []
    for each in footage:
        if each.is_still:
            scenes.append(still_scene(each, options))
        else:
            scenes += video_scenes(each, options)
    sizes = sorted({scene.size for scene in scenes})
    if len(sizes) > 1:
        spelled = ' and '.join(f'{width}x{height}' for width, height in sizes[:2])
        warn(f'The recordings have the sizes {spelled}, but a model takes one. Give --size to train on them together.')
    if options.size:
        _question_stretch(videos, options.size)
    return scenes


def _question_stretch(videos: list[Footage], size: Size) -> None:
    for video in videos:
        width, height = video.pictures.size
        stretch = size[0] / size[1] * height / width
        if not 1 / 1.15 < stretch < 1.15:
            warn(
                f'--size {size[0]}x{size[1]} stretches the {width}x{height} pictures of {video.source}, and their '
                f'boxes. {size[0]}x{round(size[0] * height / width)} would keep their shape.'
            )
            return


def _class_list(out: Path, classes: list[str], all_files: list[SceneFiles], guard: OutputGuard) -> list[str]:
    """Give the names to write into the folder, if any. They must hold for the recordings that stay in it, too."""
    path = out / class_lists.FILE_NAME
    if not classes:
        return []
    if path.is_file():
        with reading_earlier_results():
            earlier = class_lists.read_class_list(path)
        if class_lists.lists_agree(earlier, classes):
            if len(earlier) >= len(classes):
                return []
        elif not guard.overwrite:
            staying = {each for each in walk_files(out) if is_box_file(each)} - {files.boxes for files in all_files}
            if staying:
                raise InputError(
                    f'{min(staying)} has the classes {", ".join(earlier)}, by {path}. Begin --classes with those, '
                    'or choose another --out.'
                )
    guard.check(path)
    return classes


def _write_all(all_files: list[SceneFiles], sensor: SensorSettings, about: dict[str, object], ledger: Ledger) -> Tally:
    tally = Tally()
    silent = []
    total = sum(files.scene.stop - files.scene.start for files in all_files)
    with progress_bar('Simulating', total) as report:
        for files in all_files:
            scene = files.scene
            labels = scene.labels(ledger)
            pictures = _reporting(scene.timed_pictures(), report, tally.microseconds - scene.start)
            pieces = simulate_events(
                pictures, sensor, scene.seed, scene.steps, find_cuts=scene.find_cuts, ledger=ledger
            )
            count, strays = files.write(pieces, labels, sensor, about)
            tally.add(scene, count, labels)
            if not count:
                silent.append(files.events)
            if strays:
                warn(f'{strays[0]} is not of this simulation, and not as mmevent wrote it, so it stays. Move it away.')
    if silent:
        warn(
            f'{len(silent)} of {len(all_files)} recordings have no events, such as {silent[0]}. Nothing in them moves.'
        )
    return tally


def _reporting(pictures: TimedPictures, report: Callable[[float], None], offset: int) -> TimedPictures:
    for time, picture in pictures:
        yield time, picture
        report(time + offset)
