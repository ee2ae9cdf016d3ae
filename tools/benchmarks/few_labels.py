"""What the PETS yardstick scores with all labels, with none, and with 1% of them, before and after self-training.

Every result is kept in ``--work-dir``, so a run that was stopped goes on where it was. Nothing is chosen on the
scored pictures. The row of DETR needs the extra ``teachers``.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from pets import STEPS, training_options, write_yardstick

import mmevent
from mmevent.utils.outputs import write_json

TEACHERS = dict(
    motion=dict(teacher='motion', period=100_000),
    detr=dict(teacher='facebook/detr-resnet-50', period=400_000, detector_size=480, mirror=False),
)
TITLES = {
    'all': 'All 600 frames',
    'motion': 'None, with motion',
    'detr': 'None, with DETR on every fourth picture',
    'few': '6 frames, train',
    'self_round_0': '6 frames, self-train, round 0',
    'self_round_1': '6 frames, self-train, round 1',
    'self_round_2': '6 frames, self-train, round 2',
}
Scores = dict[str, dict[str, float]]


def link_events(data: Path, folder: Path) -> Path:
    """Make a yardstick in ``folder`` whose ``train/`` has the events and pictures of ``data``, and no labels."""
    (folder / 'train').mkdir(parents=True, exist_ok=True)
    links = {folder / 'val': data / 'val'}
    for path in (data / 'train').glob('pets_*'):
        if not path.name.endswith(('_bbox.npy', '_empty.json')):
            links[folder / 'train' / path.name] = path
    for link, target in links.items():
        if not link.exists():
            link.symlink_to(target.resolve())
    return folder


def with_few_labels(data: Path, folder: Path) -> Path:
    """Make a yardstick in which only the middle frame of each training recording is labelled: 6 frames of 600."""
    link_events(data, folder)
    for path in (data / 'train').glob('*_bbox.npy'):
        boxes = mmevent.read_boxes(path)
        times = np.unique(boxes['t'])
        mmevent.write_boxes(folder / 'train' / path.name, boxes[boxes['t'] == times[len(times) // 2]])
    return folder


def run_row(row: str, seed: int, data: Path, work_dir: Path) -> Scores:
    """Train one seed of a row, or go on with it, and give the last step's scores. Self-training gives three rows."""
    label_root = None
    if row in TEACHERS:
        data = link_events(data, work_dir / 'data_bare')
        label_root = work_dir / f'labels_{row}'
        if not (work_dir / row).exists():
            mmevent.auto_label(data / 'train', label_root / 'train', classes=['person'], **TEACHERS[row])
    elif row != 'all':
        data = with_few_labels(data, work_dir / 'data_few')
    folder = work_dir / row / f'seed_{seed}'
    written = mmevent.init_config(
        data, 'convlstm_demo', folder / 'pets.py', classes=['person'], iters=STEPS, label_root=label_root
    )
    options = training_options(seed)
    if row == 'self':
        result = mmevent.self_train(written.path, work_dir=folder, cfg_options=options)
        return {f'self_round_{each.number}': each.scores for each in result.rounds}
    mmevent.train_model(written.path, cfg_options=options, work_dir=folder, resume=True)
    return {
        row: mmevent.evaluate_model(written.path, folder / f'iter_{STEPS}.pth', cfg_options=options, work_dir=folder)
    }


def kept_scores(row: str, seed: int, data: Path, work_dir: Path) -> Scores:
    """Give the result of ``run_row``, from its file if it has been run."""
    path = work_dir / row / f'seed_{seed}' / 'scores.json'
    if not path.exists():
        write_json(path, run_row(row, seed, data, work_dir))
    return json.loads(path.read_text())


def main() -> None:
    from common import describe_machine, print_table

    rows = ['all', *TEACHERS, 'few', 'self']
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/few_labels'))
    parser.add_argument('--rows', nargs='+', choices=rows, default=rows)
    parser.add_argument('--seeds', type=int, nargs='+', default=[0, 1, 2])
    parser.add_argument('--data', type=Path, help='the folder of an earlier write_yardstick, with 10 pictures a second')
    args = parser.parse_args()
    describe_machine()
    data = args.data or args.work_dir / 'data'
    if not any(data.glob('val/*_simulation.json')):
        write_yardstick(data, picture_rate=10)
    results = defaultdict(list)
    for row in args.rows:
        for seed in args.seeds:
            for name, scores in kept_scores(row, seed, data, args.work_dir).items():
                results[name].append([scores['event/mAP'], scores['event/mAP_50']])
                print(f'{TITLES[name]}, seed {seed}: {results[name][-1]}', flush=True)
    table = []
    for name, title in TITLES.items():
        if name in results:
            means = [f'{mean:.3f}' for mean in np.mean(results[name], 0)]
            table.append([title, *means, ', '.join(f'{ap50:.3f}' for _, ap50 in results[name])])
    print_table(['Labels for training', 'mAP', 'AP50', 'AP50 of each seed'], table)


if __name__ == '__main__':
    main()
