"""``compile=True`` for our detectors. Remove when MMEngine lets a model say what to compile.

MMEngine compiles the whole step, with the samples, the lanes and the optimiser in it. That fails on the first NumPy
array, and would start again for each new number of boxes.
"""

from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

_compile_whole_step = Runner._maybe_compile


def _maybe_compile(runner: Runner, target: str) -> None:
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    options = runner.cfg.get('compile')
    if options in (None, False) or not hasattr(model, 'compile_parts'):
        _compile_whole_step(runner, target)
    else:
        model.compile_parts(**({} if options is True else options))
        runner.logger.info('The layers without a memory are compiled, so the first steps will be slow.')


def let_models_compile_themselves() -> None:
    Runner._maybe_compile = _maybe_compile
