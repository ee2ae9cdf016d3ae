"""Backbones map a (B, T, C, H, W) clip and a state to a tuple of (B, T, C', H', W') features and the next state."""

from mmevent.models.backbones.convlstm import ConvLSTMBackbone
from mmevent.models.backbones.fusion import FusionBackbone
from mmevent.models.backbones.recurrent import RecurrentBackbone
from mmevent.models.backbones.rvt import RVTBackbone

__all__ = ['ConvLSTMBackbone', 'FusionBackbone', 'RVTBackbone', 'RecurrentBackbone']
