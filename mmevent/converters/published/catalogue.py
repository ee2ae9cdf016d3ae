"""The published weights that have a name here. Every address and sum is copied from its authors' README."""

from dataclasses import dataclass

ZURICH = 'https://download.ifi.uzh.ch'
ZENODO_RECORD = 'https://zenodo.org/records/14548751'
# RVT's README gives only the first six digits of each MD5.
_RVT_MD5_STARTS = {
    ('tiny', 'gen1'): 'a770b9',
    ('small', 'gen1'): '840f2b',
    ('base', 'gen1'): '839317',
    ('tiny', '1mpx'): '5a3c78',
    ('small', '1mpx'): 'a94207',
    ('base', '1mpx'): '72923a',
}
# The authors of S5-ViT and of EvRT-DETR call the 1Mpx dataset gen4.
_THEIR_DATASETS = {'gen1': 'gen1', '1mpx': 'gen4'}


@dataclass(frozen=True)
class PublishedWeights:
    """One model's weights, as its authors publish them.

    Attributes:
        name: The shipped config whose settings the weights run with.
        project: The converter that reads them, as ``mmevent convert`` names it.
        address: The address of the file, or else of the page that offers it.
        archive: Which archive on that page holds the weights. It is None where the address is the file's own.
        md5_start: As many digits of the file's MD5 as its authors publish.
    """

    name: str
    project: str
    address: str
    archive: str | None = None
    md5_start: str | None = None

    @property
    def file_name(self) -> str:
        return self.address.rpartition('/')[2]

    @property
    def summary(self) -> str:
        """A few words on how the weights are got and checked."""
        if self.archive is not None:
            return 'weights to fetch by hand, no sum'
        if self.md5_start is None:
            return 'weights to download, no sum'
        return f'weights to download, {len(self.md5_start)} digits of an MD5'


def _rvt() -> dict[str, PublishedWeights]:
    found = {}
    for (size, dataset), md5_start in _RVT_MD5_STARTS.items():
        name = f'rvt_{size}_{dataset}'
        address = f'{ZURICH}/rpg/RVT/checkpoints/{dataset}/rvt-{size[0]}.ckpt'
        found[name] = PublishedWeights(name, 'rvt', address, md5_start=md5_start)
        found[f'{name}_preprocessed'] = found[name]
    return found


def _s5() -> dict[str, PublishedWeights]:
    found = {}
    for dataset, their_dataset in _THEIR_DATASETS.items():
        for size in ('small', 'base'):
            name = f's5_{size}_{dataset}_published'
            found[name] = PublishedWeights(name, 's5', f'{ZURICH}/rpg/CVPR24_Zubic/{their_dataset}_{size}.ckpt')
            found[name.removesuffix('_published')] = found[name]
    return found


def _evrtdetr() -> dict[str, PublishedWeights]:
    found = {}
    for dataset, their_dataset in _THEIR_DATASETS.items():
        for depth in (18, 50):
            for ending, kind in (('', 'video_evrtdetr'), ('_frames', 'frame_rtdetr')):
                name = f'evrtdetr_r{depth}_{dataset}{ending}'
                archive = f'the {kind} archive for {their_dataset} and presnet{depth}'
                found[name] = PublishedWeights(name, 'evrtdetr', ZENODO_RECORD, archive=archive)
    return found


PUBLISHED_WEIGHTS = {**_rvt(), **_s5(), **_evrtdetr()}
"""The weights of each shipped config that has some. Configs that differ only in how they test share theirs."""
