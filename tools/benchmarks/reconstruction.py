"""Our reconstruction against FireNet+, on the real recording 'mug': correlation with its pictures, and CPU time."""

import argparse
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from common import SAMPLE, describe_machine, interleaved_medians, print_table
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from mmevent import Events, StackedHistogram, VoxelGrid, iter_reconstructions, open_events, open_pictures
from mmevent.evaluation.reconstruction_metric import correlation
from mmevent.models.reconstruction.weights import load_reconstructor

SHARED = SAMPLE.parents[2]
MUG = SHARED / 'samples/mug'
FIRENET = SHARED / 'reference/firenet/firenet_plus.safetensors'
WINDOWS_A_PICTURE = (1, 2, 3, 4, 6)


class FireNet:
    """FireNet+ of Stoffregen et al., 2020, written from its description. Channels last is its quickest layout."""

    def __init__(self, path: Path) -> None:
        self.weights = load_file(path)
        for name, values in self.weights.items():
            if values.ndim == 4:
                self.weights[name] = values.contiguous(memory_format=torch.channels_last)
        self.states: dict[str, Tensor] = {}

    def convolve(self, name: str, features: Tensor) -> Tensor:
        return functional.conv2d(features, self.weights[f'{name}.weight'], self.weights[f'{name}.bias'], padding='same')

    def remember(self, name: str, features: Tensor) -> Tensor:
        old = self.states.get(name)
        if old is None:
            old = torch.zeros_like(features)
        both = torch.cat([features, old], 1)
        update = self.convolve(f'{name}.update_gate', both).sigmoid()
        reset = self.convolve(f'{name}.reset_gate', both).sigmoid()
        candidate = self.convolve(f'{name}.out_gate', torch.cat([features, reset * old], 1)).tanh()
        self.states[name] = torch.lerp(old, candidate, update)
        return self.states[name]

    def refine(self, name: str, features: Tensor) -> Tensor:
        return (features + self.convolve(f'{name}.conv2', self.convolve(f'{name}.conv1', features).relu())).relu()

    @torch.inference_mode()
    def step(self, voxels: np.ndarray) -> np.ndarray:
        features = torch.from_numpy(voxels)[None].contiguous(memory_format=torch.channels_last)
        features = self.convolve('head.conv2d', features).relu()
        features = self.refine('R1', self.remember('G1', features))
        features = self.refine('R2', self.remember('G2', features))
        return self.convolve('pred.conv2d', features)[0, 0].clamp(0, 1).numpy()


def run_firenet(times: list[int], windows: int) -> list[np.ndarray]:
    """Cut the time before each picture into equal windows, of five signed bins that are not normalised."""
    file = open_events(MUG / 'events.h5')
    events: Events = file.read()
    network = FireNet(FIRENET)
    pictures = []
    for start, stop in pairwise([0, *times]):
        edges = np.searchsorted(events.t, np.linspace(start, stop, windows + 1), 'right')
        for low, high in pairwise(edges):
            picture = network.step(VoxelGrid(5)(events[low:high], file.size))
        pictures.append(np.rint(255 * picture).astype(np.uint8))
    return pictures


def run_ours(times: list[int], weights: Path | None) -> list[np.ndarray]:
    return list(iter_reconstructions(MUG / 'events.h5', times, weights=weights))


def time_single_steps(rounds: int) -> dict[str, float]:
    """Give each network's CPU seconds for 20 steps on the same events, from the events to the picture."""
    file = open_events(MUG / 'events.h5')
    events = file.read()[:10_000]
    ours = load_reconstructor()
    firenet = FireNet(FIRENET)

    @torch.inference_mode()
    def step_ours() -> None:
        state = None
        for _ in range(20):
            frame = torch.from_numpy(StackedHistogram(ours.bins)(events, file.size)).float()
            _, state = ours.extract_feat(frame[None, None], state)

    def step_firenet() -> None:
        for _ in range(20):
            firenet.step(VoxelGrid(5)(events, file.size))

    return interleaved_medians({'Ours': step_ours, 'FireNet+': step_firenet}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--weights', type=Path, help='ours (default: the shipped ones)')
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument('--sheet', type=Path, help="a PNG file for some real pictures, ours, and FireNet+'s best")
    args = parser.parse_args()
    torch.set_num_threads(1)
    describe_machine()

    camera = open_pictures(MUG / 'images.txt')
    times = camera.times.tolist()
    real = [camera.read(number) for number in range(len(camera))]
    jobs = dict(Ours=partial(run_ours, times, args.weights))
    for windows in WINDOWS_A_PICTURE:
        jobs[f'FireNet+, {windows} a picture'] = partial(run_firenet, times, windows)
    made = {name: job() for name, job in jobs.items()}
    scores = {name: [correlation(*pair) for pair in zip(made[name], real)] for name in jobs}
    seconds = interleaved_medians(jobs, args.rounds)
    rows = [[name, np.mean(scores[name]), np.mean(scores[name][8:]), seconds[name]] for name in jobs]
    print_table(['Network, and its windows', 'Correlation', 'From picture 8 on', 'CPU seconds'], rows)

    best = max(list(jobs)[1:], key=lambda name: np.mean(scores[name]))
    print(f'\nOurs is {seconds[best] / seconds["Ours"]:.1f} times as fast as the best peer, which is {best}.')
    steps = time_single_steps(args.rounds)
    print(f'Step for step, it is {steps["FireNet+"] / steps["Ours"]:.1f} times as fast.')
    if args.sheet:
        cv2.imwrite(str(args.sheet), np.vstack([np.hstack(row[1::5]) for row in (real, made['Ours'], made[best])]))


if __name__ == '__main__':
    main()
