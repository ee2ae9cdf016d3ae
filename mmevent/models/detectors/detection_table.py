"""A frame's detections as one table on the CPU, with a row for each box."""

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor

from mmevent.representations.geometry import map_corners

# The columns of a table. The four corners come first.
SCORE = 4
CONFIDENCE = 5
LABEL = 6
NUM_COLUMNS = 7


def tables_on_host(results: list[InstanceData], threshold: float) -> list[Tensor]:
    """Give each frame's detections of at least this confidence as a table, through one copy from the device."""
    columns = [torch.cat([result.bboxes for result in results]).float()]
    for name in ('scores', 'confidences', 'labels'):
        values = [result.get(name, result.scores) for result in results]  # Most heads' confidence is their score.
        columns.append(torch.cat(values).float()[:, None])
    tables = torch.cat(columns, 1).detach().cpu().split([len(result) for result in results])
    if not threshold:
        return list(tables)
    return [table[table[:, CONFIDENCE] >= threshold] for table in tables]


def as_instances(table: Tensor) -> InstanceData:
    """Give a table's columns their names."""
    return InstanceData(
        bboxes=table[:, :4],
        scores=table[:, SCORE].clone(),
        confidences=table[:, CONFIDENCE].clone(),
        labels=table[:, LABEL].long(),
    )


def join_frames(tables: dict[int, Tensor], to_sensor: np.ndarray) -> InstanceData:
    """Join the detections of a clip's frames. They stay on the CPU, where everything that reads them runs."""
    joined = as_instances(torch.cat([torch.zeros(0, NUM_COLUMNS), *tables.values()]))
    frames = np.array(list(tables), np.int64)
    counts = np.array([len(rows) for rows in tables.values()], np.int64)
    joined.bboxes = torch.from_numpy(map_corners(joined.bboxes.numpy(), to_sensor))
    joined.frame_inds = torch.from_numpy(np.repeat(frames, counts))
    return joined
