"""A stand-in for a GPU: a CPU build of torch gets a ``cuda:0`` that computes real values and obeys CUDA's rules.

Mixing devices and ``.numpy()`` raise, and ``GradScaler``, CUDA's autocast and MMEngine's CUDA branches apply. It knows
nothing of NCCL, cuDNN, Triton, asynchronous copies, or which kernels exist for a type. A pass on it is no run on a GPU.

It changes torch for good, so it needs a process of its own: ``python -m tests.stand_in_gpu MODULE [ARGUMENTS]``.
"""
