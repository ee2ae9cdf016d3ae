"""Run by the tests, with a released mmevent on the path: ``produce.py`` leaves that release's files in the folder."""

import json
import sys
from pathlib import Path

import torch

import mmevent
from mmevent.cli import main

OPTIONS = ['log_level=WARNING', 'default_hooks.checkpoint.interval=58', 'train_dataloader.sampler.mode=stream']
MODEL = ['work_dirs/demo/config.py', 'work_dirs/demo/model.pth']
RECORDING = 'work_dirs/demo/data/test/simulated_000_td.dat'
BROWSE = ['browse', MODEL[0], '--out', 'browsed', '--num-clips', '1']

if __name__ == '__main__':
    from surface import describe_surface

    assert Path(mmevent.__file__).is_relative_to(sys.argv[1]), mmevent.__file__
    Path('surface.json').write_text(json.dumps(describe_surface()))
    Path('events.txt').write_text(''.join(f'{1000 * t} {t % 7} {t % 5} {t % 2}\n' for t in range(1, 99)))
    assert len(mmevent.open_events('events.txt')) == 98
    rvt = {'mdl.backbone.stages.0.downsample_cf2cl.conv.weight': torch.ones(32, 20, 7, 7)}
    torch.save({**rvt, 'mdl.yolox_head.cls_preds.0.weight': torch.ones(2, 64, 1, 1)}, 'rvt.ckpt')
    commands = [
        ['demo', '--iters', '60', '--cfg-options', *OPTIONS],
        ['test', *MODEL, '--out', 'tested', '--metrics', 'scores.json'],
        ['infer', *MODEL, RECORDING, '--out', 'inferred'],
        ['export', *MODEL, 'released.onnx'],
        BROWSE,
    ]
    if mmevent.__version__ != '0.1.0':
        found = ['inferred/simulated_000_bbox.npy', '--score-thr', '0.2']
        commands += [
            ['frames', RECORDING, '--out', 'frames'],
            ['labels', 'export', *found, '--frames', 'frames', '--format', 'cvat', '--out', 'labels.xml'],
            ['labels', 'import', 'labels.xml', '--frames', 'frames', '--out', 'imported/a_bbox.npy'],
        ]
    for command in [*commands, ['convert', 'rvt', 'rvt.ckpt', 'converted.pth']]:
        assert main(command) == 0, command
