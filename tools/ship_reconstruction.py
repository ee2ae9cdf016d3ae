"""Write the last checkpoint of a training as the reconstruction's shipped weights."""

import argparse
from pathlib import Path

import torch

from mmevent.models.reconstruction.weights import SHIPPED_WEIGHTS, save_reconstructor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('work_dir', type=Path)
    checkpoints = parser.parse_args().work_dir.glob('iter_*.pth')
    last = max(checkpoints, key=lambda path: int(path.stem.removeprefix('iter_')))
    origin = f'{last.stem} of `make reconstruction-weights`, on generated scenes alone, with torch {torch.__version__}'
    save_reconstructor(last, SHIPPED_WEIGHTS, origin)


if __name__ == '__main__':
    main()
