"""The losses of a reconstruction. Events do not tell the overall brightness, so none of them asks for it."""

from torch import Tensor
from torch.nn import functional

_SCALES = 4
_STRUCTURE_SCALES = 3
_PATCH = 8
_FAINT = 0.004
"""A variance of log brightness below which a patch counts as flat."""


def _slope_error(error: Tensor) -> Tensor:
    return error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()


def _unlikeness(made: Tensor, wanted: Tensor) -> Tensor:
    """Give one less SSIM's term for contrast and structure, in which faint patches weigh as much as strong ones."""

    def patch_means(values: Tensor) -> Tensor:
        return functional.avg_pool2d(functional.avg_pool2d(values, _PATCH // 2), 2, 1)

    made_mean = patch_means(made)
    wanted_mean = patch_means(wanted)
    covariance = patch_means(made * wanted) - made_mean * wanted_mean
    variances = patch_means(made * made + wanted * wanted) - made_mean**2 - wanted_mean**2
    return 1 - ((2 * covariance + _FAINT) / (variances + _FAINT)).mean()


def picture_losses(made: Tensor, wanted: Tensor) -> dict[str, Tensor]:
    """Compare (N, 1, H, W) pictures of log brightness: as wholes, by their slopes, and patch by patch."""
    wanted = wanted - wanted.mean((2, 3), keepdim=True)
    brightness = (made - wanted).abs().mean()
    slopes = brightness.new_zeros(())
    structure = brightness.new_zeros(())
    for scale in range(_SCALES):
        if min(made.shape[-2:]) < _PATCH:
            break
        slopes = slopes + _slope_error(made - wanted) / 2
        if scale < _STRUCTURE_SCALES:
            structure = structure + _unlikeness(made, wanted) / _STRUCTURE_SCALES
        made = functional.avg_pool2d(made, 2)
        wanted = functional.avg_pool2d(wanted, 2)
    return dict(loss_brightness=brightness / 2, loss_slopes=slopes, loss_structure=structure)
