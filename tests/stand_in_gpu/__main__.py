"""Run a module as a program, on the stand-in. ``STAND_IN_LIBRARY`` names the compiled ``hooks.cpp``."""

import ctypes
import os
import runpy
import sys

ctypes.CDLL(os.environ['STAND_IN_LIBRARY'])  # Before torch is imported, which looks for its hooks once.

from tests.stand_in_gpu.patches import install  # noqa: E402

install()
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name='__main__', alter_sys=True)
