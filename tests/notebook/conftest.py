import pytest

from mmevent import StreamingDetector, detect, export_model


@pytest.fixture(scope='package')
def recording(trained):
    return trained / 'data/test/simulated_001_td.dat'


@pytest.fixture(scope='package')
def detector(trained):
    return StreamingDetector(trained / 'model.pth', device='cpu')


@pytest.fixture(scope='package')
def found(detector, recording):
    """The first second."""
    return detect(detector, recording, seconds=(0, 1))


@pytest.fixture(scope='package')
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp('exported') / 'model.onnx'
    export_model(trained / 'model.pth', path)
    return path
