import re
from pathlib import Path

from setuptools import find_namespace_packages, find_packages, setup

ROOT = Path(__file__).parent
CONFIG_FOLDERS = find_namespace_packages('configs', exclude=['*__pycache__*'])

setup(
    name='mmevent',
    version=re.findall(r"__version__ = '(.*)'", (ROOT / 'mmevent/__init__.py').read_text(encoding='utf-8'))[0],
    description='Object detection on event-camera video, for OpenMMLab',
    long_description=(ROOT / 'README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=[
        *find_packages(include=['mmevent', 'mmevent.*']),
        'mmevent.configs',
        *(f'mmevent.configs.{name}' for name in CONFIG_FOLDERS),
    ],
    package_dir={'mmevent.configs': 'configs'},
    package_data={'mmevent': ['py.typed', '*.pyi', '*/*.pyi', 'models/reconstruction/*.safetensors']},
    # Lower bounds only, so that an existing environment is left as it is. OpenCV comes with MMEngine.
    install_requires=[
        'filelock>=3.8',
        'h5py>=3.7',
        'hdf5plugin>=4.0',
        'lazy-loader>=0.3',
        'lz4>=4.0',
        'matplotlib>=3.5',
        'mmdet>=3.3.0',
        'mmengine>=0.10.7,<0.12',  # mmevent/compat patches private names of it.
        'numba>=0.58',
        'numpy>=1.24',
        'pandas>=1.5',
        'pillow>=9.0',
        'platformdirs>=2.5',
        'psutil>=5.6',
        'pyyaml>=5.1',
        'rich>=12.0',
        'safetensors>=0.4',
        'scipy>=1.8',
        'torch>=2.1',
        'zstandard>=0.19',
    ],
    extras_require={
        # mmcv and mmcv-lite share a folder, so requiring either would overwrite the other.
        # MMDetection 3.3 refuses mmcv 2.2 at import.
        'lite': ['mmcv-lite>=2.0.0,<2.2.0'],
        'pretrained': ['huggingface-hub>=0.20', 'safetensors>=0.4'],
        'teachers': ['transformers>=5.20'],
        'ros': ['rosbags>=0.11'],
        'onnx': ['onnx>=1.15', 'onnxruntime>=1.18', 'onnxscript>=0.2'],
        'docs': ['furo', 'myst-parser', 'sphinx'],
        # The tests run the released version, which needs aedat, evt3 and hotcoco.
        'dev': [
            'aedat',
            'build',
            'evt3',
            'hotcoco',
            'huggingface-hub',
            'hypothesis',
            'ipykernel',
            'lightning',
            'mypy',
            'nbclient',
            'pytest',
            'pytest-xdist',
            'rosbags',
            'ruff',
            'seaborn',
            'tensorboard',
            'trackeval',
            'lap',
        ],
    },
    entry_points={'console_scripts': ['mmevent = mmevent.cli:main']},
)
