"""The options of ``torch.onnx.export`` that depend on torch's version. Remove when torch 2.9 is the oldest in use."""

from typing import Any

import torch
from mmengine.utils import digit_version


def exporter_options() -> dict[str, Any]:
    """The options with which the exporter writes a single file, and prints nothing."""
    # From 2.9 on, the exporter uses torch.export. The tracing exporter before it needs no options.
    if digit_version(torch.__version__) >= digit_version('2.9.0'):
        return dict(external_data=False, verbose=False)
    return {}
