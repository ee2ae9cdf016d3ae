"""Getting the files of a Hugging Face model, and reading its settings as plain data."""

import importlib.util
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmevent.utils.errors import InputError, MissingInputError

CONFIG = 'config.json'
_OLDEST_TRANSFORMERS = '5.20'
_DATA_FILES = ['*.json', '*.txt', 'model*.safetensors']
# With these a config names code, or kernels on the hub, for transformers to fetch and run.
_KEYS_THAT_NAME_CODE = ('auto_map', 'custom_pipelines', '_implementation', '_implementation_internal')


def require_extra(name: str) -> None:
    """Refuse to go on without a transformers that can run a model here."""
    remedy = f'The teacher {name} needs the extra "teachers": pip install "transformers>={_OLDEST_TRANSFORMERS}"'
    if importlib.util.find_spec('transformers') is None:
        raise InputError(remedy)
    import transformers
    from packaging.version import Version

    if Version(transformers.__version__) < Version(_OLDEST_TRANSFORMERS):
        raise InputError(remedy)
    if not transformers.is_torch_available():
        raise InputError(
            f'The teacher {name} runs in transformers {transformers.__version__}, which needs a newer torch than this '
            'one. Label in an environment of its own, or give a config and a checkpoint of MMDetection as the teacher.'
        )


@contextmanager
def _explaining_downloads(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:
        raise InputError(
            f'{name} is gated. Accept its terms at https://huggingface.co/{name}, and run `hf auth login`.'
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise MissingInputError(
            f'{name} is neither a folder nor a model on Hugging Face. Check the name, which looks like '
            'facebook/detr-resnet-50. For a private model, run `hf auth login`.'
        ) from error
    except Exception as error:  # Its errors change from release to release, and come from its HTTP library too.
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            raise InputError(_no_config(name)) from error
        raise MissingInputError(
            f'{name} is not a folder, and could not be fetched from Hugging Face ({type(error).__name__}). Check the '
            f'name and the network. Without a network, run `hf download {name} --local-dir FOLDER` on another '
            'machine, and give a copy of that folder as the teacher.'
        ) from error


def _no_config(name: str) -> str:
    return f'{name} has no {CONFIG}, so it is no model of the library transformers. Try facebook/detr-resnet-50.'


def _without_code(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _without_code(value) for key, value in settings.items() if not key.endswith(_KEYS_THAT_NAME_CODE)}


def read_settings(name: str) -> dict[str, Any]:
    """The config of a folder or a Hugging Face id. Only that one small file is fetched."""
    path = Path(name).expanduser() / CONFIG
    if not path.parent.is_dir():
        from huggingface_hub import hf_hub_download

        with _explaining_downloads(name):
            path = Path(hf_hub_download(name, CONFIG))
    if not path.is_file():
        raise InputError(_no_config(name))
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f'{path} is not JSON: {error}. Copy or download the model again.') from error
    if not isinstance(settings, dict) or not isinstance(settings.get('model_type'), str):
        raise InputError(f'The {CONFIG} of {name} has no model_type, so it is no model of the library transformers.')
    if settings.get('quantization_config'):
        raise InputError(f'{name} is quantised, which needs code from elsewhere. Give the model that it was made from.')
    return _without_code(settings)


def model_folder(name: str) -> Path:
    """The folder with a model's settings and weights, which are downloaded once. Code and pickles are not."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        with _explaining_downloads(name):
            folder = Path(snapshot_download(name, allow_patterns=_DATA_FILES, ignore_patterns=['*/*']))
    if not weight_files(folder):
        raise InputError(
            f'{name} has no model.safetensors. Weights in other formats can run code, so they are not read. '
            'If you trust them, load the model with transformers, and give the folder that its save_pretrained writes.'
        )
    return folder


def weight_files(folder: Path) -> list[Path]:
    """The file with a model's weights, or its parts."""
    if (folder / 'model.safetensors').is_file():
        return [folder / 'model.safetensors']
    return sorted(folder.glob('model-*.safetensors'))
