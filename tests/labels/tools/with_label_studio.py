"""Runs in the environment of Label Studio's SDK. It validates our tasks, and converts them to other formats."""

import json
from pathlib import Path

import numpy as np
from label_studio_sdk.converter import Converter
from label_studio_sdk.converter.brush import mask2rle
from label_studio_sdk.label_interface import LabelInterface
from PIL import Image

LABELS = '<Label value="car"/><Label value="person"/>'
CONFIGS = dict(
    pictures=f"""<View><Image name="image" value="$image"/>
        <RectangleLabels name="label" toName="image">{LABELS}</RectangleLabels></View>""",
    video=f"""<View><Labels name="videoLabels" toName="video">{LABELS}</Labels>
        <Video name="video" value="$video" frameRate="20"/><VideoRectangle name="box" toName="video"/></View>""",
)


def verdicts(kind):
    interface, found = LabelInterface(CONFIGS[kind]), []
    for task in json.loads(Path(f'{kind}.json').read_text()):
        # Its validate_task fails on any task with annotations, so the parts are given one by one.
        found.append(interface.validate_task(dict(data=task['data'])))
        for annotation in task['annotations']:
            found.append(interface.validate_annotation(annotation))
            found += map(interface.validate_region, annotation['result'])
    return found


def convert():
    tasks = json.loads(Path('pictures.json').read_text())
    for number, task in enumerate(tasks, 1):
        # The picture lies on disk, under the name of an upload, so that the converter asks no server for it.
        picture = Path(f'0a1b2c3d-{task["data"]["image"].rpartition("=")[2]}').absolute()
        Image.new('RGB', (128, 96)).save(picture)
        task.update(id=number, data=dict(image=str(picture)))
    Path('uploaded.json').write_text(json.dumps(tasks))
    converter = Converter(CONFIGS['pictures'], '.', download_resources=False)
    for format in ('COCO', 'YOLO', 'YOLO_OBB', 'VOC'):
        converter.convert('uploaded.json', f'studio_{format}', format, is_dir=False)


def main():
    convert()
    mask = np.zeros((96, 128), np.uint8)
    mask[20:30, 10:25] = mask[28:41, 22:40] = 255
    found = {kind: verdicts(kind) for kind in CONFIGS}
    Path('found.json').write_text(json.dumps(dict(found, brush=mask2rle(mask))))


if __name__ == '__main__':
    main()
