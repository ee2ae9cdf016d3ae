"""The refusal of a file from a newer mmevent."""

import pytest

from mmevent.utils.errors import InputError
from mmevent.utils.format_versions import check_version


def test_only_a_newer_format_is_refused():
    check_version(1, 2, 'run.json')
    check_version(2, 2, 'run.json')
    with pytest.raises(InputError) as refusal:
        check_version(3, 2, 'runs/{name}.json')
    assert str(refusal.value) == 'runs/{name}.json has format version 3. Upgrade mmevent to read it.'


def test_a_format_may_have_its_own_wording():
    with pytest.raises(InputError, match=r'^model\.onnx is of version 3$'):
        check_version(3, 2, 'model.onnx', '{path} is of version {found}')
