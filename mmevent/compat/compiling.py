"""``compile=True`` for our models. Remove when MMEngine lets a model say what to compile, and compiles for tests too.

MMEngine compiles the whole step, with the samples, the lanes and the optimiser in it. That fails on the first NumPy
array, and would start again for each new number of boxes.
"""

from mmengine.runner import Runner

from mmevent.compat.runner_state import bare_model

_compile_whole_step = Runner._maybe_compile


def _maybe_compile(runner: Runner, target: str) -> None:
    model = bare_model(runner)
    options = runner.cfg.get('compile')
    if options in (None, False) or not hasattr(model, 'compile_parts'):
        _compile_whole_step(runner, target)
        return
    if options is True:
        options = {}
    model.compile_parts(**options)
    runner.logger.info('The layers without a memory are compiled, so the first steps will be slow.')


def let_models_compile_themselves() -> None:
    """Make every Runner call ``compile_parts`` on a model that has it."""
    Runner._maybe_compile = _maybe_compile


def compile_for_testing(runner: Runner) -> None:
    """Compile the model if the config asks for it. A Runner does so only before training."""
    runner._maybe_compile('test_step')
