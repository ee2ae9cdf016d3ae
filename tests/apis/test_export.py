import json

import numpy as np
import onnxruntime
import pytest
import torch

from mmevent import StreamingDetector
from mmevent.cli import main
from mmevent.models.heads.decoding import decode_locations
from tests.helpers import untrained_checkpoint


@pytest.mark.parametrize('config', ['convlstm_demo', 'rvt_tiny_gen1', 'rtmdet_gru_demo', 'retinanet_lstm_demo'])
def test_onnx_matches_torch_over_20_steps(trained, tmp_path, config):
    checkpoint = trained / 'model.pth'
    if config != 'convlstm_demo':
        weights = torch.load(untrained_checkpoint(config, checkpoint := tmp_path / 'a.pth'))['state_dict']
        for key in weights:  # These start near zero, which would hide attention and memory.
            if key.endswith('_scale') or 'projections' in key:
                weights[key].uniform_(-0.3, 0.3)
        torch.save(weights, checkpoint)
    assert main(['export', config, str(checkpoint), str(tmp_path / 'a.onnx')]) == 0
    session = onnxruntime.InferenceSession(tmp_path / 'a.onnx')
    detector = StreamingDetector(config, checkpoint, 'cpu')
    assert json.loads(session.get_modelmeta().custom_metadata_map['mmevent'])['classes'] == list(detector.classes)
    inputs = {entry.name: np.zeros(entry.shape, np.float32) for entry in session.get_inputs()}
    rng, state = np.random.default_rng(0), None
    for _ in range(20):
        inputs['frame'] = rng.poisson(0.1, inputs['frame'].shape).astype(np.float32)
        outputs = session.run(None, inputs)
        with torch.no_grad():
            features, state = detector.model.backbone(torch.from_numpy(inputs['frame'])[None], state)
            decoded = decode_locations(
                detector.model.bbox_head, detector.model.head_outputs([level[0] for level in features])
            )
        for actual, expected in zip(outputs, [*decoded, *(tensor for cell in state for tensor in cell)], strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
        inputs.update({f'state_{number}': value for number, value in enumerate(outputs[3:])})


@pytest.mark.parametrize('config', ['rtmdet_gru_demo', 'retinanet_lstm_demo'])
def test_decoded_boxes_are_the_heads_own(tmp_path, config):
    model = StreamingDetector(config, untrained_checkpoint(config, tmp_path / 'a.pth'), 'cpu', score_threshold=0).model
    outputs = model(torch.rand(1, 1, 4, 64, 64))
    found = model.bbox_head.predict_by_feat(*outputs, batch_img_metas=[dict(img_shape=(64, 64))])[0]
    boxes, scores, _ = decode_locations(model.bbox_head, outputs)
    rows = torch.cat([boxes[0].clamp(0, 64), scores[0, :, found.labels[0], None]], 1)
    assert (rows - torch.cat([found.bboxes[0], found.scores[:1]])).abs().amax(1).min() < 1e-4
