"""Reading and writing the XML of CVAT, Pascal VOC and LabelMe."""

from pathlib import Path
from xml.etree import ElementTree as Xml

from mmevent.utils.errors import InputError


def parse_xml(path: Path) -> Xml.Element:
    """The root of a file, with all tags in lower case and without their namespace."""
    try:
        root = Xml.fromstring(path.read_bytes().strip(b' \t\r\n'))
    except (Xml.ParseError, LookupError, ValueError) as error:
        raise InputError(
            f'{path} is not valid XML, or is cut short ({error}). Correct it, or copy it again.'
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition('}')[2].lower()
    return root


def add_element(parent: Xml.Element, tag: str, text: object = None, **attributes: object) -> Xml.Element:
    """Add an element with this text and these attributes, and give it back."""
    element = Xml.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
    if text is not None:
        element.text = str(text)
    return element


def add_texts(parent: Xml.Element, **texts: object) -> None:
    """Add an element for each keyword, with its value as the text."""
    for tag, text in texts.items():
        Xml.SubElement(parent, tag).text = str(text)


def xml_text(root: Xml.Element) -> str:
    """Give the indented text of a whole file."""
    Xml.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{Xml.tostring(root, encoding="unicode")}\n'
