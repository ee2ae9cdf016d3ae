import pytest

from tests.datasets.transform_cases import write_recordings


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    return write_recordings(tmp_path_factory.mktemp('transforms'))
