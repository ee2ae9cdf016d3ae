"""The labels of a sample, which are boxes without masks."""

from typing import Any

from mmengine.structures import InstanceData

from mmevent.utils.errors import InputError


class MissingMasksError(InputError, AttributeError):
    """A mask head has asked for the masks of labels that are only boxes."""


class BoxInstances(InstanceData):
    """Labels that are boxes. A head that asks for their masks is told that there are none."""

    def __getattr__(self, name: str) -> Any:
        if name == 'masks':
            raise MissingMasksError(
                "The model has a mask head, but mmevent's labels are boxes, without masks. Use the same detector "
                'without that head, such as Faster R-CNN for Mask R-CNN, or RTMDet for RTMDet-Ins.'
            )
        raise AttributeError(f'{type(self).__name__!r} object has no attribute {name!r}')
