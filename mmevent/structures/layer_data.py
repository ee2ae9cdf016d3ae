"""The dense layers of a packed sample."""

from collections.abc import Iterator
from typing import Any

from mmengine.structures import BaseDataElement

TARGET_PICTURE = 'grey'
"""The layer with the pictures that a reconstruction should give."""


class LayerData(BaseDataElement):
    """Holds a tensor for each layer's name, as ``sample.layers``. The tensors move to a device with their sample."""

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(f'The sample has no layer {name!r}, only {list(self)}.')
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.keys()))

    def __len__(self) -> int:
        return len(self.keys())

    def of_frame(self, frame: int) -> 'LayerData':
        """Give one frame of each of a clip's layers, as (H, W) or (C, H, W)."""
        layers = LayerData()
        layers.set_data({name: values[frame] for name, values in self.items()})
        return layers
