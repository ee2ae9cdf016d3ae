import pytest

from tests.datasets.joining_cases import write_coded
from tests.datasets.transform_cases import write_recordings


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    return write_recordings(tmp_path_factory.mktemp('transforms'))


@pytest.fixture(scope='session')
def coded(tmp_path_factory):
    return write_coded(tmp_path_factory.mktemp('coded'))
