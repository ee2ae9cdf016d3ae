"""Keeping the runs of one process apart. MMEngine hands out one instance for each name, for as long as Python runs.

Remove when a Runner always makes a visualiser and a message hub of its own.
"""

from mmengine.logging import MessageHub
from mmengine.visualization import Visualizer


def forget_visualizer(name: str | None) -> None:
    """Drop an earlier run's visualiser, which would write into that run's folder."""
    Visualizer._instance_dict.pop(name, None)


def forget_message_hub(name: str) -> None:
    """Drop an earlier run's message hub. Two runs that start within one second would share it, and their best score."""
    MessageHub._instance_dict.pop(name, None)
