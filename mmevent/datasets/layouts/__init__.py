"""How datasets are laid out on disk."""

from mmevent.datasets.layouts.base import LabelRules, Layout
from mmevent.datasets.layouts.chimera import ChimeraLayout
from mmevent.datasets.layouts.coco import CocoLayout
from mmevent.datasets.layouts.dsec import DsecLayout
from mmevent.datasets.layouts.fred import FredLayout
from mmevent.datasets.layouts.generated_scenes import GeneratedScenesLayout
from mmevent.datasets.layouts.pedro import PedroLayout
from mmevent.datasets.layouts.prophesee import PropheseeLayout
from mmevent.datasets.layouts.rvt import RvtLayout
from mmevent.datasets.layouts.simulated_coco import SimulatedCocoLayout
from mmevent.utils.registry import LAYOUTS

__all__ = [
    'LAYOUTS',
    'ChimeraLayout',
    'CocoLayout',
    'DsecLayout',
    'FredLayout',
    'GeneratedScenesLayout',
    'LabelRules',
    'Layout',
    'PedroLayout',
    'PropheseeLayout',
    'RvtLayout',
    'SimulatedCocoLayout',
]
