"""The detectors of the library transformers, with a fixed list of classes or with an open vocabulary."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from mmevent.events.events import Size
from mmevent.io.cache import checksum_of
from mmevent.utils.errors import InputError
from mmevent.workflows.auto_label.picture_detectors import hub_files, hub_loading
from mmevent.workflows.auto_label.picture_detectors.class_choice import ClassChoice
from mmevent.workflows.auto_label.picture_detectors.detector import (
    LEAST_SCORE,
    Found,
    Trust,
    chosen_only,
    default_size,
    with_shorter_side,
)
from mmevent.workflows.auto_label.picture_detectors.devices import batch_size_on, to_device

# These choose among their classes and "nothing" by a softmax, which gives scores near 1.
_WITH_SOFTMAX = ('detr', 'yolos', 'table-transformer')
_WITH_SENTENCE = ('grounding-dino', 'mm-grounding-dino')
_OWL_TRUST = {'owlvit': Trust(0.07, 0.15), 'owlv2': Trust(0.1, 0.25)}


class HubDetector(ABC):
    """A model of transformers with its processor. A subclass says how its answers become boxes."""

    trust = Trust(0.3, 0.5)
    takes_words = False

    def __init__(
        self, name: str, settings: dict[str, Any], choice: ClassChoice, shorter_side: int | None, device: str | None
    ) -> None:
        self.choice = choice
        self.shorter_side = shorter_side
        folder = hub_files.model_folder(name)
        self.processor = hub_loading.load_processor(name, folder, self.takes_words)
        self.picture_processor = getattr(self.processor, 'image_processor', self.processor)
        own = self.picture_processor.size
        self._takes_any_size = bool(own.get('shortest_edge'))
        if shorter_side is not None and not self._takes_any_size:
            raise InputError(f'{name} brings every picture to one size of its own. Leave out --detector-size.')
        self.model = hub_loading.load_model(name, folder, settings)
        self.device = to_device(self.model, device)
        self.batch_size = batch_size_on(self.device)
        files = [*sorted(folder.glob('*config.json')), *hub_files.weight_files(folder)]
        self._checksums = [checksum_of(path) for path in files]
        self._title = name
        if Path(name).expanduser().is_dir():  # A job goes on after the folder has moved.
            self._title = folder.resolve().name

    def describe(self) -> dict[str, Any]:
        """Say which model this is, with all that decides its boxes, as plain data."""
        return {'teacher': self._title, 'checksums': self._checksums, 'detector_size': self.shorter_side}

    def detect(self, pictures: Sequence[np.ndarray], wanted_side: int | None = None) -> list[Found]:
        """Find the objects in BGR pictures that all have one size."""
        height, width = pictures[0].shape[:2]
        # Given arrays, the processors guess the axis of the colours.
        images = [Image.fromarray(np.ascontiguousarray(picture[:, :, ::-1])) for picture in pictures]
        resizing = self._resizing((width, height), wanted_side)
        inputs = self.picture_processor(images=images, return_tensors='pt', **resizing)
        inputs.update(self._question(len(images)))
        with torch.inference_mode():
            outputs = self.model(**inputs.to(self.device))
            return self._read(outputs, [(height, width)] * len(images))

    def _resizing(self, size: Size, wanted_side: int | None) -> dict[str, Any]:
        if not self._takes_any_size:
            return {}
        if self.shorter_side is None:
            own = self.picture_processor.size
            limit = own.get('shortest_edge')
            width, height = default_size(size, wanted_side or limit, limit, own.get('longest_edge') or np.inf)
        else:
            width, height = with_shorter_side(size, self.shorter_side)
        return {'size': {'height': height, 'width': width}}

    def _question(self, count: int) -> dict[str, Any]:
        """The inputs that go with ``count`` pictures."""
        return {}

    @abstractmethod
    def _read(self, outputs: Any, shapes: list[tuple[int, int]]) -> list[Found]:
        """Turn the model's answer for pictures of these (height, width) into boxes."""


def _found(result: dict[str, torch.Tensor], own_labels: np.ndarray) -> Found:
    labels = own_labels[result['labels'].cpu().numpy()]
    return chosen_only(result['boxes'].cpu().numpy(), result['scores'].cpu().numpy(), labels)


def _best_classes(corners: torch.Tensor, class_scores: torch.Tensor) -> Found:
    scores, labels = class_scores.max(-1)
    return chosen_only(corners.cpu().numpy(), scores.clamp(max=1).cpu().numpy(), labels.cpu().numpy())


class ClosedDetector(HubDetector):
    """A detector that scores each of its classes by itself, such as RT-DETR."""

    def __init__(
        self, name: str, settings: dict[str, Any], choice: ClassChoice, shorter_side: int | None, device: str | None
    ) -> None:
        self._labels = choice.labels_of(hub_loading.class_names(name, settings), name)
        super().__init__(name, settings, choice, shorter_side, device)

    def _read(self, outputs: Any, shapes: list[tuple[int, int]]) -> list[Found]:
        results = self.processor.post_process_object_detection(outputs, threshold=LEAST_SCORE, target_sizes=shapes)
        return [_found(result, self._labels) for result in results]


class SoftmaxDetector(ClosedDetector):
    """A detector such as DETR. The chances of the classes that the user joins add up: a van is half car, half truck."""

    trust = Trust(0.5, 0.9)

    def _read(self, outputs: Any, shapes: list[tuple[int, int]]) -> list[Found]:
        belongs = self._labels[:, None] == np.arange(len(self.choice.names))
        chances = outputs.logits.softmax(-1)[..., :-1].cpu() @ torch.from_numpy(belongs).float()
        return [_best_classes(*pair) for pair in zip(_corners(outputs, shapes[0]), chances)]


def _corners(outputs: Any, shape: tuple[int, int]) -> torch.Tensor:
    """The corners in pixels of every query's box, which the model gives as a centre and a size from 0 to 1."""
    centres, sizes = outputs.pred_boxes.cpu().split(2, -1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1) * torch.tensor(shape[::-1] * 2)


class WordDetector(HubDetector):
    """A detector that compares each box with each of the user's words, such as OWL-ViT."""

    takes_words = True

    def __init__(
        self, name: str, settings: dict[str, Any], choice: ClassChoice, shorter_side: int | None, device: str | None
    ) -> None:
        super().__init__(name, settings, choice, shorter_side, device)
        self.trust = _OWL_TRUST[settings['model_type']]
        self._labels = choice.labels_of(choice.all_words, name)
        longest = self.model.config.text_config.max_position_embeddings
        phrases = [f'a photo of a {word}' for word in choice.phrases]
        for word, phrase in zip(choice.all_words, phrases):
            if len(self.processor.tokenizer(phrase, verbose=False)['input_ids']) > longest:
                raise InputError(f'The class {word!r} is too long for {name}. Describe it in fewer words.')
        self._tokens = self.processor.tokenizer(phrases, padding='max_length', max_length=longest, return_tensors='pt')

    def _question(self, count: int) -> dict[str, Any]:
        return {key: self._tokens[key].repeat(count, 1) for key in ('input_ids', 'attention_mask')}

    def _read(self, outputs: Any, shapes: list[tuple[int, int]]) -> list[Found]:
        results = self.picture_processor.post_process_object_detection(
            outputs, threshold=LEAST_SCORE, target_sizes=shapes
        )
        return [_found(result, self._labels) for result in results]


class SentenceDetector(HubDetector):
    """A detector that reads all words as one sentence, and scores each of its tokens, such as Grounding DINO."""

    trust = Trust(0.25, 0.4)
    takes_words = True

    def __init__(
        self, name: str, settings: dict[str, Any], choice: ClassChoice, shorter_side: int | None, device: str | None
    ) -> None:
        super().__init__(name, settings, choice, shorter_side, device)
        sentence = ''
        class_of_letter = []
        for phrase, label in zip(choice.phrases, choice.labels_of(choice.all_words, name)):
            sentence += f'{phrase}. '
            class_of_letter += [label] * len(phrase) + [-1, -1]
        self._tokens = self.processor.tokenizer(sentence.strip(), return_offsets_mapping=True, return_tensors='pt')
        starts, stops = self._tokens.pop('offset_mapping')[0].T.numpy()
        if len(starts) > self.model.config.max_text_len:
            raise InputError(f'The classes are too many or too long for {name}. Give fewer words.')
        self._class_of_token = np.where(stops > starts, np.array(class_of_letter)[starts], -1)

    def _question(self, count: int) -> dict[str, Any]:
        return {key: value.repeat(count, 1) for key, value in self._tokens.items()}

    def _read(self, outputs: Any, shapes: list[tuple[int, int]]) -> list[Found]:
        belongs = torch.from_numpy(self._class_of_token[:, None] == np.arange(len(self.choice.names)))
        token_scores = outputs.logits[..., : len(belongs)].sigmoid().cpu()
        class_scores = (token_scores[..., None] * belongs).amax(-2)
        return [_best_classes(*pair) for pair in zip(_corners(outputs, shapes[0]), class_scores)]


def load_hub_detector(
    name: str, settings: dict[str, Any], choice: ClassChoice, shorter_side: int | None, device: str | None
) -> HubDetector:
    """Load the detector of a folder or a Hugging Face id, whose config is ``settings``."""
    kind = settings['model_type']
    if kind in _OWL_TRUST:
        return WordDetector(name, settings, choice, shorter_side, device)
    if kind in _WITH_SENTENCE:
        return SentenceDetector(name, settings, choice, shorter_side, device)
    if kind in _WITH_SOFTMAX:
        return SoftmaxDetector(name, settings, choice, shorter_side, device)
    if kind in hub_loading.CLOSED_DETECTORS:
        return ClosedDetector(name, settings, choice, shorter_side, device)
    raise InputError(
        f'{name} is a model of the type {kind!r}, which is not an object detector that mmevent can run. It runs those '
        "of transformers' AutoModelForObjectDetection, OWL-ViT, OWLv2 and Grounding DINO, and never a model's own "
        'code. Try facebook/detr-resnet-50.'
    )
