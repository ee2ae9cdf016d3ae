"""The S5 state-space layer (Smith, Warrington and Linderman, 2023), as S5-ViT uses it (Zubic et al., CVPR 2024).

Complex numbers are kept as real and imaginary parts, since ONNX and half precision have none.
"""

import math

import numpy as np
import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmevent.models.memories.cells import CellState
from mmevent.utils.errors import check_range
from mmevent.utils.typecheck import checked

_DEVIATION = 0.774
_BAND_LIMIT = 0.25


def _hippo(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the frequencies and the eigenvectors of the normal part of the HiPPO-LegS matrix."""
    roots = np.sqrt(np.arange(size) + 0.5)
    outer = np.outer(roots, roots)
    return np.linalg.eigh(-1j * (np.triu(outer, 1) - np.tril(outer, -1)))


def _as_pairs(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.stack([values.real, values.imag], -1), dtype=torch.float32))


@MODELS.register_module()
@checked
class S5(nn.Module):
    """A linear recurrence in continuous time for each pixel, then a gated MLP.

    Args:
        channels: Of its input and its output, and the size of its state. A backbone fills this in.
        step_scale: The frame period over the one that it was trained with. ``setup.frame_period`` keeps it up to date.

    Example:
        ``backbone=dict(type='RVTBackbone', memory=dict(type='S5'))``
    """

    def __init__(self, channels: int, step_scale: float = 1.0) -> None:
        super().__init__()
        check_range('S5.step_scale', step_scale, 1e-6)
        self.step_scale = step_scale
        rng = np.random.default_rng(int(torch.randint(2**31, (), device='cpu')))
        frequencies, vectors = _hippo(channels)
        log_step = rng.uniform(math.log(0.001), math.log(0.1), channels)
        into, real, imaginary = _DEVIATION * rng.standard_normal((3, channels, channels))
        is_slow = np.exp(log_step) * np.abs(frequencies) / (2 * math.pi) < _BAND_LIMIT  # Faster ones would alias.
        self.poles = _as_pairs(-0.5 + 1j * frequencies)
        self.to_state = _as_pairs(vectors.conj().T @ into / math.sqrt(channels))
        self.from_state = _as_pairs((real + 1j * imaginary) / channels @ vectors * is_slow)
        self.skip = nn.Parameter(torch.rand(channels))
        self.log_step = nn.Parameter(torch.tensor(log_step, dtype=torch.float32))
        self.input_norm = nn.LayerNorm(channels)
        self.mlp_norm = nn.LayerNorm(channels)
        self.widen = nn.Linear(channels, 2 * channels, bias=False)
        self.narrow = nn.Linear(channels, channels, bias=False)

    def _discretised(self) -> tuple[Tensor, Tensor, Tensor]:
        """Give, by the bilinear rule, the decay's two parts and the matrix from the input to the state's two."""
        step = self.log_step.exp() * self.step_scale
        real, imaginary = (self.poles * step[:, None] / 2).unbind(-1)
        # The inverse of 1 - step * pole / 2.
        size = (1 - real) ** 2 + imaginary**2
        inverse_real = (1 - real) / size
        inverse_imaginary = imaginary / size
        # The complex product (a + bi)(c + di), of the step times that inverse and the matrix.
        a = (step * inverse_real)[:, None]
        b = (step * inverse_imaginary)[:, None]
        c, d = self.to_state.unbind(-1)
        return 2 * inverse_real - 1, 2 * inverse_imaginary, torch.cat([a * c - b * d, a * d + b * c])

    def _recur(self, inputs: Tensor, state: CellState | None) -> tuple[Tensor, CellState]:
        keep, turn, to_state = self._discretised()
        if state:
            real, imaginary = (part.movedim(1, -1) for part in state)
        else:
            real = imaginary = torch.zeros_like(inputs[0])
        states = []
        for drive in functional.linear(inputs, to_state).unbind():
            added_real, added_imaginary = drive.chunk(2, -1)
            next_real = added_real.addcmul(keep, real).addcmul(turn, imaginary, value=-1)
            imaginary = added_imaginary.addcmul(keep, imaginary).addcmul(turn, real)
            real = next_real
            states.append(torch.cat([real, imaginary], -1))
        from_state = torch.cat([self.from_state[..., 0], -self.from_state[..., 1]], 1)
        outputs = functional.linear(torch.stack(states), from_state).addcmul(self.skip, inputs)
        return outputs, (real.movedim(-1, 1), imaginary.movedim(-1, 1))

    def forward(self, clip: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
        inputs = self.input_norm(clip.permute(1, 0, 3, 4, 2)).to(self.skip.dtype)
        with torch.autocast('cuda' if clip.is_cuda else 'cpu', enabled=False):
            outputs, state = self._recur(inputs, state)
        tokens = self.mlp_norm(functional.gelu(outputs) + inputs)
        values, gates = self.widen(tokens).chunk(2, -1)
        return (tokens + self.narrow(values * functional.gelu(gates))).permute(1, 0, 4, 2, 3), state
