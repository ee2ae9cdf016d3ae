"""RT-DETR's decoder, as the head of a single-stage detector."""

import copy
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmevent.models.backbones.rtdetr_encoder import conv_unit
from mmevent.models.clip_frames import to_device
from mmevent.models.heads.rtdetr_attention import DecoderLayer, Shapes
from mmevent.models.heads.rtdetr_losses import NoisyQueries, Targets, matched_pairs, set_losses
from mmevent.utils.typecheck import checked

_EDGE = 0.01
_INVALID_LOGIT = 1e4
"""As good as infinite for a sigmoid, and finite in half precision."""


class _Mlp(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, values: Tensor) -> Tensor:
        for layer in list(self.layers)[:-1]:
            values = layer(values).relu()
        return self.layers[-1](values)


def _logit(boxes: Tensor) -> Tensor:
    """Invert the sigmoid. MMDetection's function clamps twice, which torch's exporter fuses into an invalid graph."""
    return (boxes.clamp(min=1e-5) / (1 - boxes).clamp(min=1e-5)).log()


def _rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """Take the (N, K) ``rows`` of (N, L, C) values."""
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[-1]))


def _anchors(shapes: Shapes, device: torch.device) -> tuple[Tensor, Tensor]:
    """Give the logits of a box at every cell, and whether each is far enough from the frame's edge."""
    levels = []
    for number, (height, width) in enumerate(shapes):
        cells = torch.arange(height * width, device=device)
        x = (cells % width + 0.5) / width
        y = (cells // width + 0.5) / height
        side = torch.full_like(x, 0.05 * 2**number)
        levels.append(torch.stack([x, y, side, side], 1))
    anchors = torch.cat(levels)
    is_valid = ((anchors > _EDGE) & (anchors < 1 - _EDGE)).all(1, keepdim=True)
    return torch.where(is_valid, (anchors / (1 - anchors)).log(), _INVALID_LOGIT), is_valid


@MODELS.register_module()
@checked
class RTDETRHead(nn.Module):
    """Takes the best cells as queries, and refines their boxes layer by layer. It needs no NMS.

    Args:
        num_classes: Without a background class.
        in_channels: Of each level, the finest first.
        channels: Of the queries.
        num_layers: Of the decoder.
        num_queries: How many cells become queries. A frame with fewer cells uses them all.
        num_heads: Of both kinds of attention.
        num_points: That each head reads on each level.
        mlp_channels: Of the MLP in each layer.
        num_denoising: About how many noisy copies of the labels are trained on, or 0 for none.
        train_cfg: Not used. The detector passes it.
        test_cfg: ``max_per_img`` is the number of (query, class) pairs given, and ``score_thr`` their least score.

    Example:
        ``bbox_head=dict(type='RTDETRHead', num_classes=2, num_layers=3)``
    """

    heeds_ignored_boxes = True

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int] = (256, 256, 256),
        channels: int = 256,
        num_layers: int = 6,
        num_queries: int = 300,
        num_heads: int = 8,
        num_points: int = 4,
        mlp_channels: int = 1024,
        num_denoising: int = 100,
        train_cfg: Mapping[str, Any] | None = None,
        test_cfg: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.num_queries = num_queries
        self.num_denoising = num_denoising
        self.test_cfg = {'max_per_img': 300, 'score_thr': 0, **(test_cfg or {})}
        self.input_proj = nn.ModuleList(conv_unit(width, channels, is_active=False) for width in in_channels)
        layer = DecoderLayer(channels, num_heads, mlp_channels, len(in_channels), num_points)
        self.layers = nn.ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.denoising_class_embed = nn.Embedding(num_classes + 1, channels, padding_idx=num_classes)
        self.query_pos_head = _Mlp(4, 2 * channels, channels)
        self.enc_output = nn.Sequential(nn.Linear(channels, channels), nn.LayerNorm(channels))
        scorers = [nn.Linear(channels, num_classes) for _ in range(num_layers + 1)]
        refiners = [_Mlp(channels, channels, channels, 4) for _ in scorers]
        self.enc_score_head = scorers[0]
        self.enc_bbox_head = refiners[0]
        self.dec_score_head = nn.ModuleList(scorers[1:])
        self.dec_bbox_head = nn.ModuleList(refiners[1:])
        for scorer, refiner in zip(scorers, refiners):
            nn.init.constant_(scorer.bias, -math.log(99))
            for parameter in refiner.layers[-1].parameters():
                nn.init.zeros_(parameter)
        for linear in (self.enc_output[0], *self.query_pos_head.layers):
            nn.init.xavier_uniform_(linear.weight)  # type: ignore[arg-type]

    def _propose(self, tokens: Tensor, shapes: Shapes) -> tuple[Tensor, Tensor, Tensor]:
        """Give the content, the class logits and the box logits of the best cells."""
        anchors, is_valid = _anchors(shapes, tokens.device)
        content = self.enc_output(tokens * is_valid)
        logits = self.enc_score_head(content).float()
        best = logits.amax(-1).topk(min(self.num_queries, tokens.shape[1]))[1]
        content = _rows_of(content, best)
        logits = _rows_of(logits, best)
        return content, logits, self.enc_bbox_head(content).float() + anchors[best]

    def forward(self, features: Sequence[Tensor], noisy: NoisyQueries | None = None) -> tuple[Tensor, ...]:
        """Give class logits and boxes as (layers, N, queries, ...), noisy queries first, and then the proposals'."""
        shapes = [tuple(level.shape[2:]) for level in features]
        tokens = torch.cat([project(level).flatten(2) for project, level in zip(self.input_proj, features)], 2)
        tokens = tokens.transpose(1, 2).contiguous()
        content, proposal_logits, proposals = self._propose(tokens, shapes)
        queries = content.detach()
        start = proposals.detach()
        visible = None
        if noisy is not None:
            visible = noisy.visible(queries.shape[1])
            queries = torch.cat([self.denoising_class_embed(noisy.labels), queries], 1)
            start = torch.cat([_logit(noisy.boxes), start], 1)
        reference = previous = start.sigmoid()
        logits = []
        boxes = []
        for layer, score, refine in zip(self.layers, self.dec_score_head, self.dec_bbox_head):
            queries = layer(queries, self.query_pos_head(reference), reference, tokens, shapes, visible)
            change = refine(queries).float()
            logits.append(score(queries).float())
            # The same box twice: a layer's loss reaches the layer before it, and no further.
            boxes.append((change + _logit(previous)).sigmoid())
            previous = (change + _logit(reference)).sigmoid()
            reference = previous.detach()
        return torch.stack(logits), torch.stack(boxes), proposal_logits, proposals.sigmoid()

    def loss(self, features: Sequence[Tensor], samples: Sequence[DetDataSample]) -> dict[str, Tensor]:
        """Give the losses of every layer's queries and of the proposals, and those of repairing the noisy labels."""
        targets = Targets.of(samples)
        ignored = None
        if 'ignored_instances' in samples[0]:
            ignored = Targets.of(samples, 'ignored_instances')
        noisy = None
        num_noisy = 0
        num_groups = 1
        if self.num_denoising and sum(targets.counts):
            noisy = NoisyQueries.of(targets, samples, self.num_classes, self.num_denoising)
            num_noisy = noisy.labels.shape[1]
            num_groups = noisy.groups

        logits, boxes, proposal_logits, proposals = self(features, noisy)
        real_logits = torch.cat([logits[:, :, num_noisy:], proposal_logits[None]])
        real_boxes = torch.cat([boxes[:, :, num_noisy:], proposals[None]])
        count = reduce_mean(to_device([sum(targets.counts)], logits.device)[0].float()).clamp(min=1)
        with torch.autocast('cuda' if logits.is_cuda else 'cpu', enabled=False):
            pairs = matched_pairs(real_logits, real_boxes, targets)
            losses = set_losses(real_logits, real_boxes, targets, pairs, ignored)
            # Every rank must give the same names, and a gradient for every weight.
            repairs = dict.fromkeys(losses, 0 * self.denoising_class_embed.weight.sum())
            if noisy is not None:
                pairs = noisy.pairs(len(logits), targets)
                repairs = set_losses(logits[:, :, :num_noisy], boxes[:, :, :num_noisy], targets, pairs)
        for name, loss in repairs.items():
            losses[f'{name}_denoising'] = loss / num_groups
        return {name: loss / count for name, loss in losses.items()}

    def decode(self, outputs: Sequence[Tensor], size: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Give the corners and the class probabilities of the last layer, in a padded frame of (height, width)."""
        left, top, right, bottom = bbox_cxcywh_to_xyxy(outputs[1][-1]).unbind(-1)
        corners = torch.stack([left * size[1], top * size[0], right * size[1], bottom * size[0]], -1)
        return corners, outputs[0][-1].sigmoid()

    def predict(
        self, features: Sequence[Tensor], samples: Sequence[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        corners, chances = self.decode(self(features), samples[0].batch_input_shape)
        scores, best = chances.flatten(1).topk(min(self.test_cfg['max_per_img'], chances[0].numel()))
        corners = _rows_of(corners, best // self.num_classes)
        labels = best % self.num_classes
        results = []
        for frame, sample in enumerate(samples):
            found = InstanceData(bboxes=corners[frame], scores=scores[frame], labels=labels[frame])
            if rescale:
                found.bboxes = found.bboxes / found.bboxes.new_tensor(tuple(sample.scale_factor) * 2)
            if self.test_cfg['score_thr']:
                found = found[found.scores >= self.test_cfg['score_thr']]
            results.append(found)
        return results
