"""Keys that name a part of a config by its class: ``EMAHook=False`` takes it out, and ``ClipMosaic.prob=1`` sets it.

A list's positions differ from config to config, and the command line cannot spell a dict.
"""

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import RUNNER_KEYS, effective_settings, type_name
from mmevent.utils.errors import InputError, nearest_name


def names_class(key: str) -> bool:
    """Whether a key begins with a class's name. No setting of a Runner begins with a capital."""
    return key[:1].isupper()


def places_of(cfg: Config, name: str) -> list[str]:
    """Give the dotted paths of the parts of this class."""
    classes = {}
    for path, part in effective_settings(cfg).items():
        if isinstance(part, Mapping) and type_name(part):
            classes[path] = type_name(part)
    places = [path for path, found in classes.items() if found == name]
    if not places:
        nearest = nearest_name(name, classes.values(), 0.8)
        if nearest:
            raise InputError(f'The config has no {name}. Did you mean {nearest}?')
        raise InputError(f"The config has no {name}. Add dict(type='{name}', ...) to it. {name}=False takes that out.")
    return places


def with_full_keys(cfg: Config, options: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out the options of the form ``Class.argument``, for each part of that class."""
    full = {}
    for key, value in options.items():
        name, _, argument = key.partition('.')
        if argument:
            for place in places_of(cfg, name):
                full[f'{place}.{argument}'] = value
    return full


def take_out_parts(cfg: Config, options: Mapping[str, Any]) -> None:
    """Apply the options of the form ``Class=False``."""
    unwanted = set()
    for name, is_wanted in options.items():
        if '.' in name:
            continue
        if not isinstance(is_wanted, bool):
            raise InputError(f'{name}={is_wanted!r} must be False or True. To set an argument, write {name}.KEY=VALUE.')
        places = places_of(cfg, name)
        if not is_wanted:
            unwanted.update(places)
    for key in RUNNER_KEYS:
        if any(place.partition('.')[0] == key for place in unwanted):
            cfg[key] = _without(cfg[key], key, unwanted)


def _without(node: Any, path: str, unwanted: set[str]) -> Any:
    """Copy a part of a config. What is unwanted leaves its list, and anywhere else becomes None."""
    if path in unwanted:
        return None
    if isinstance(node, Mapping):
        return {key: _without(child, f'{path}.{key}', unwanted) for key, child in node.items()}
    if isinstance(node, list | tuple):
        children = {f'{path}.{number}': child for number, child in enumerate(node)}
        kept = [_without(child, place, unwanted) for place, child in children.items() if place not in unwanted]
        return type(node)(kept)
    return node
