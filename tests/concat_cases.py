"""The demo's config with two parts. The second has another sensor, and numbers its classes the other way round."""

from mmevent.config import LOADERS, load_config
from mmevent.config.source_text import config_text
from mmevent.simulation.demo_scenes import write_split

WIDE = (160, 96)
MOSAIC = dict(type='ClipMosaic', prob=0.8)
KINDS = ('plain', 'parts', 'mosaic', 'mosaic in parts')
SWAPPED = dict(metainfo=dict(classes=('ball', 'box')), label_filter=dict(class_map=[1, 0]))


def write_wide(root):
    """Its recordings have the names of those of the fixture ``simulated``."""
    for split, lengths in dict(train=[13, 8], val=[5], test=[14, 3]).items():
        write_split(root, split, lengths, WIDE)
    return root


def wide_part(dataset, root):
    return dict(dataset, data_root=str(root), layout=dict(type='prophesee', sensor_size=WIDE), **SWAPPED)


def with_parts(cfg, wide_root, weights=(1, 2)):
    """Give each dataset of a loaded config a second part."""
    for loader in LOADERS:
        if cfg.get(loader):
            dataset = cfg.to_dict()[loader]['dataset']
            parts = [dataset, wide_part(dataset, wide_root)]
            cfg[loader].dataset = dict(type='ConcatEventDataset', datasets=parts, names=['demo', 'wide'])
    cfg.train_dataloader.dataset.weights = weights
    return cfg


def of_kind(kind, cfg, wide_root):
    """Make a loaded config one of the ``KINDS``."""
    if 'mosaic' in kind:
        cfg.train_dataloader.dataset.pipeline.insert(1, MOSAIC)
    if 'parts' in kind:
        with_parts(cfg, wide_root)
    return cfg


def write_config(path, root, wide_root, options=None, kind='parts'):
    settings = {'data_root': str(root), 'log_level': 'WARNING', 'work_dir': str(path.parent / 'work')}
    cfg = of_kind(kind, load_config('convlstm_demo', settings | (options or {})), wide_root)
    path.write_text(config_text(cfg, '.py'))
    return path
