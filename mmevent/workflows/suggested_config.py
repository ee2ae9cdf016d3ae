"""The dataset config that ``mmevent inspect`` suggests."""

from pathlib import Path
from typing import Any

from mmevent.config.source_text import as_source


def suggest_config(
    root: Path, split: str, layout: dict[str, Any], classes: tuple[str, ...] | None, label_root: Path | None = None
) -> str:
    """Write the source of a dataset's config. Every value goes through ``as_source``, so that a name stays text."""
    representation = ", representation=dict(type='StackedHistogram', bins=10, cutoff=10)"
    if layout['type'] in ('rvt', 'chimera', 'coco'):  # These hold frames that are ready.
        representation = ''
    layout_options = ', '.join(f'{key}={as_source(value)}' for key, value in layout.items())
    labelling = 'test_mode=True'
    if classes:
        labelling = f'metainfo=dict(classes={as_source(classes)})'
    places = [f'    data_root={as_source(str(root))},']
    if label_root is not None:
        places.append(f'    label_root={as_source(str(label_root))},')
    return '\n'.join(
        [
            'dataset = dict(',
            "    type='EventVideoDataset',",
            *places,
            f'    split={as_source(split)},',
            f'    layout=dict({layout_options}),',
            f'    {labelling},',
            '    clip_length=5,',
            '    pipeline=[',
            "        dict(type='LoadEventClip'),",
            f"        dict(type='RenderClip'{representation}),",
            "        dict(type='PackClipInputs'),",
            '    ],',
            ')',
        ]
    )
