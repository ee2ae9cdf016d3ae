# The steps with which EvRT-DETR's training pipelines begin, in both stages.
geometry = [
    dict(type='LoadEventClip'),
    dict(type='ClipRandomFlip', prob=0.5),
    dict(type='ClipRandomAffine', prob=0.6, degrees=30),
    dict(type='ClipRandomAffine', prob=0.6, translate=0.5),
    dict(type='ClipRandomAffine', prob=0.6, scale=(0.5, 1.5)),
    dict(type='ClipRandomAffine', prob=0.6, shear=30),
]
