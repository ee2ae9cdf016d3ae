"""Pascal VOC: an XML file for each picture. Corners are taken as they are, as CVAT and Label Studio write them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree as Xml

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.outlines import Corners, enclosing
from mmevent.labels.formats.rows import as_lines
from mmevent.labels.formats.tool_labels import Drawn, Hints
from mmevent.labels.formats.values import is_flagged, number
from mmevent.labels.formats.xml_files import add_element, add_texts, xml_text
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, naming_errors
from mmevent.utils.text_rows import to_number

_SIDES = ('xmin', 'ymin', 'xmax', 'ymax')


class VocObject(NamedTuple):
    """One ``<object>`` of a file, with its class and its box."""

    name: str
    corners: Corners
    element: Xml.Element


def voc_objects(root: Xml.Element, path: Path) -> Iterator[VocObject]:
    """The objects of a file, whose ``root`` comes from ``parse_xml``."""
    if root.tag != 'annotation':
        raise InputError(f'{path} is not Pascal VOC: its root is <{root.tag}>, not <annotation>. Export it as VOC.')
    for position, element in enumerate(root.iter('object'), 1):
        left, top, right, bottom = (to_number(element.findtext(f'bndbox/{side}', '')) for side in _SIDES)
        if left is None or top is None or right is None or bottom is None:
            raise InputError(f'{path}: object {position} needs the numbers xmin, ymin, xmax and ymax in its <bndbox>.')
        yield VocObject(element.findtext('name', '').strip(), (left, top, right, bottom), element)


def picture_of_file(path: Path, stated: str | None, table: FrameTable) -> str:
    """The picture that a label file is for. Tools go by the file's own name, and a copied file states an old one."""
    stem = PurePosixPath(path.name).stem
    says_little = stem.isdecimal() or not any(letter.isdecimal() for letter in stem)
    if says_little and stated and table.digits_of_picture(stated.strip()) is not None:
        return stated.strip()
    return path.name


def _attributes(element: Xml.Element) -> dict[str, str | None]:
    listed = element.iterfind('attributes/attribute')
    return {each.findtext('name', '').strip().lower(): each.findtext('value') for each in listed}


def read_voc(roots: Mapping[Path, Xml.Element], table: FrameTable, hints: Hints | None = None) -> Drawn:
    """Read the files of one export. An object that is marked as difficult becomes an ignored box."""
    drawn = Drawn('Pascal VOC', hints=hints)
    for path, root in roots.items():
        with naming_errors(path):
            objects = list(voc_objects(root, path))
            time = drawn.see_picture(picture_of_file(path, root.findtext('filename'), table), table)
            if time is None:
                continue
            size = root.findtext('size/width'), root.findtext('size/height')
            for name, corners, element in objects:
                attributes = _attributes(element)
                corners = drawn.turned(enclosing([corners[:2], corners[2:]]), attributes.get('rotation'))
                is_difficult = bool(number(element.findtext('difficult', '').strip() or 0, 'difficult'))
                track_id = drawn.track_id(attributes.get('track_id'))
                ignored = is_difficult or is_flagged(attributes)
                drawn.add(Box(time, drawn.on_sensor(corners, size, table), name, track_id, ignored))
    return drawn.finish()


def write_voc(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> dict[str, str]:
    """Give a file for each frame that was seen, and the lists of the frames and the classes."""
    width, height = table.shown_size
    has_tracks = drawn.has_tracks
    files = {}
    stems = []
    for time, boxes in drawn.by_time().items():
        stem = table.stem_in_tool(time)
        root = Xml.Element('annotation')
        add_texts(root, filename=f'{stem}.png')
        add_texts(add_element(root, 'size'), width=width, height=height, depth=3)
        for box in boxes:
            element = add_element(root, 'object')
            add_texts(element, name=box.label, truncated=0, difficult=int(box.ignored))
            sides = {side: f'{value:.3f}' for side, value in zip(_SIDES, box.corners)}
            add_texts(add_element(element, 'bndbox'), **sides)
            if has_tracks:
                attribute = add_element(add_element(element, 'attributes'), 'attribute')
                add_texts(attribute, name='track_id', value=box.track_id)
        files[f'Annotations/{stem}.xml'] = xml_text(root)
        stems.append(stem)
    files['ImageSets/Main/default.txt'] = as_lines(stems)
    files['labelmap.txt'] = as_lines([f'{name}:::' for name in classes])
    return files
