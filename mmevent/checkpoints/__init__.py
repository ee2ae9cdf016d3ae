"""Reading and writing checkpoints, and all that we store in one beside the weights.

``meta`` makes a checkpoint's ``meta``, from a ``model_description`` and a ``frame_record``. ``resume_state`` is what
an exact resume needs. Each of these modules has the key and the version of its own format.
"""
