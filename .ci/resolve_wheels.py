"""Check that every requirement has a wheel on the platforms that CI cannot run."""

import subprocess
import sys
import tempfile
from importlib.metadata import requires

PLATFORMS = {
    'Linux on x86, glibc 2.28': [f'manylinux{glibc}_x86_64' for glibc in ('_2_28', '_2_27', '_2_24', '_2_17', '2014')],
    'Linux on ARM': [f'manylinux{glibc}_aarch64' for glibc in ('_2_28', '_2_27', '_2_26', '_2_24', '_2_17', '2014')],
    'macOS on ARM': ['macosx_14_0_arm64'],
    'Windows': ['win_amd64'],
}


def download(tags: list[str], python: str, *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = ['--only-binary=:all:', f'--python-version={python}', *(f'--platform={tag}' for tag in tags)]
        subprocess.run([sys.executable, '-m', 'pip', 'download', '-qq', '-d', folder, *flags, *arguments], check=True)


def requirements() -> list[str]:
    return [line for line in requires('mmevent') if 'extra ==' not in line] + ['mmcv-lite>=2.0.0,<2.2.0']


if __name__ == '__main__':
    # pip judges markers by this machine, so torch would bring Linux's CUDA libraries for every platform.
    others = [line for line in requirements() if not line.startswith('torch')]
    for name, tags in PLATFORMS.items():
        for python in ('3.10', '3.14'):
            download(tags, python, *others)
            download(tags, python, '--no-deps', 'torch>=2.1')
            print(f'{name}, Python {python}: every requirement has a wheel', flush=True)
