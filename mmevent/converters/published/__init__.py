"""Published weights by name: the ``catalogue``, their ``places`` in the cache, and ``resolving`` a name to a file.

These modules import torch only when a checkpoint has to be converted.
"""
