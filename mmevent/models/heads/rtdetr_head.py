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
    """MMDetection's clamps twice, which torch's ONNX exporter fuses into an invalid graph."""
    return (boxes.clamp(min=1e-5) / (1 - boxes).clamp(min=1e-5)).log()


def _anchors(shapes: Shapes, device: torch.device) -> tuple[Tensor, Tensor]:
    """The logits of a box at every cell, and whether each is far enough from the frame's edge."""
    levels = []
    for number, (height, width) in enumerate(shapes):
        cells = torch.arange(height * width, device=device)
        x, y = (cells % width + 0.5) / width, (cells // width + 0.5) / height
        levels.append(torch.stack([x, y, *[torch.full_like(x, 0.05 * 2**number)] * 2], 1))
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
        self.num_classes, self.num_queries, self.num_denoising = num_classes, num_queries, num_denoising
        self.test_cfg = {'max_per_img': 300, 'score_thr': 0, **(test_cfg or {})}
        self.input_proj = nn.ModuleList(conv_unit(width, channels, is_active=False) for width in in_channels)
        layer = DecoderLayer(channels, num_heads, mlp_channels, len(in_channels), num_points)
        self.layers = nn.ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.denoising_class_embed = nn.Embedding(num_classes + 1, channels, padding_idx=num_classes)
        self.query_pos_head = _Mlp(4, 2 * channels, channels)
        self.enc_output = nn.Sequential(nn.Linear(channels, channels), nn.LayerNorm(channels))
        scorers = [nn.Linear(channels, num_classes) for _ in range(num_layers + 1)]
        refiners = [_Mlp(channels, channels, channels, 4) for _ in scorers]
        self.enc_score_head, self.enc_bbox_head = scorers[0], refiners[0]
        self.dec_score_head, self.dec_bbox_head = nn.ModuleList(scorers[1:]), nn.ModuleList(refiners[1:])
        for scorer, refiner in zip(scorers, refiners):
            nn.init.constant_(scorer.bias, -math.log(99))
            for parameter in refiner.layers[-1].parameters():
                nn.init.zeros_(parameter)
        for linear in (self.enc_output[0], *self.query_pos_head.layers):
            nn.init.xavier_uniform_(linear.weight)  # type: ignore[arg-type]

    def _propose(self, tokens: Tensor, shapes: Shapes) -> tuple[Tensor, Tensor, Tensor]:
        """The content, the class logits and the box logits of the best cells."""
        anchors, is_valid = _anchors(shapes, tokens.device)
        content = self.enc_output(tokens * is_valid)
        logits = self.enc_score_head(content).float()
        best = logits.amax(-1).topk(min(self.num_queries, tokens.shape[1]))[1]
        content, logits = (each.gather(1, best[..., None].expand(-1, -1, each.shape[-1])) for each in (content, logits))
        return content, logits, self.enc_bbox_head(content).float() + anchors[best]

    def forward(self, features: Sequence[Tensor], noisy: NoisyQueries | None = None) -> tuple[Tensor, ...]:
        """Class logits and boxes as (layers, N, queries, ...), with noisy queries first; then the proposals'."""
        shapes = [tuple(level.shape[2:]) for level in features]
        tokens = torch.cat([project(level).flatten(2) for project, level in zip(self.input_proj, features)], 2)
        tokens = tokens.transpose(1, 2).contiguous()
        content, proposal_logits, proposals = self._propose(tokens, shapes)
        queries, start, visible = content.detach(), proposals.detach(), None
        if noisy is not None:
            visible = noisy.visible(queries.shape[1])
            queries = torch.cat([self.denoising_class_embed(noisy.labels), queries], 1)
            start = torch.cat([_logit(noisy.boxes), start], 1)
        reference = previous = start.sigmoid()
        logits, boxes = [], []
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
        targets, noisy = Targets.of(samples), None
        ignored = Targets.of(samples, 'ignored_instances') if 'ignored_instances' in samples[0] else None
        if self.num_denoising and sum(targets.counts):
            noisy = NoisyQueries.of(targets, samples, self.num_classes, self.num_denoising)
        logits, boxes, *proposed = self(features, noisy)
        split = 0 if noisy is None else noisy.labels.shape[1]
        real = [torch.cat([each[:, :, split:], first[None]]) for each, first in zip((logits, boxes), proposed)]
        count = reduce_mean(to_device([sum(targets.counts)], logits.device)[0].float()).clamp(min=1)
        with torch.autocast('cuda' if logits.is_cuda else 'cpu', enabled=False):
            losses = set_losses(real[0], real[1], targets, matched_pairs(real[0], real[1], targets), ignored)
            # Every rank must give the same names, and a gradient for every weight.
            repairs = dict.fromkeys(losses, 0 * self.denoising_class_embed.weight.sum())
            if noisy is not None:
                repairs = set_losses(
                    logits[:, :, :split], boxes[:, :, :split], targets, noisy.pairs(len(logits), targets)
                )
        losses |= {f'{name}_denoising': loss / (noisy.groups if noisy else 1) for name, loss in repairs.items()}
        return {name: loss / count for name, loss in losses.items()}

    def decode(self, outputs: Sequence[Tensor], size: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The corners and the class probabilities of the last layer's queries, in a padded frame of (height, width)."""
        left, top, right, bottom = bbox_cxcywh_to_xyxy(outputs[1][-1]).unbind(-1)
        corners = torch.stack([left * size[1], top * size[0], right * size[1], bottom * size[0]], -1)
        return corners, outputs[0][-1].sigmoid()

    def predict(
        self, features: Sequence[Tensor], samples: Sequence[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        corners, chances = self.decode(self(features), samples[0].batch_input_shape)
        scores, best = chances.flatten(1).topk(min(self.test_cfg['max_per_img'], chances[0].numel()))
        corners = corners.gather(1, (best // self.num_classes)[..., None].expand(-1, -1, 4))
        results = []
        for sample, *columns in zip(samples, corners, scores, best % self.num_classes):
            found = InstanceData(**dict(zip(('bboxes', 'scores', 'labels'), columns)))
            if rescale:
                found.bboxes = found.bboxes / found.bboxes.new_tensor(tuple(sample.scale_factor) * 2)
            results.append(found[found.scores >= self.test_cfg['score_thr']] if self.test_cfg['score_thr'] else found)
        return results
