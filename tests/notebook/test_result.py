"""What a notebook does with the result of ``detect``."""

import pickle
import shutil
import sys
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from mmevent import (
    DataWarning,
    InputError,
    detect,
    open_events,
    read_boxes,
    score_files,
    show_events,
    track_files,
    write_report,
)

HOSTILE = ('<script>alert(1)</script>', '=1+1 & "b"')


def with_classes(found, classes):
    return replace(found, run=replace(found.run, settings=replace(found.run.settings, classes=classes)))


@pytest.fixture(scope='module')
def tracked(detector, recording):
    return detect(detector, recording, seconds=(0, 0.5), tracker=dict(high_score=0.1))


def test_the_table_is_the_box_csv(found, tracked, tmp_path):
    for result in (found, tracked):
        (path,) = result.save(tmp_path / 'a_bbox.csv')
        table = result.to_pandas()
        assert len(table) == len(result) == len(list(result)) > 0
        pd.testing.assert_frame_equal(table, pd.read_csv(path), check_dtype=False, atol=1e-3)
    assert table.track_id.min() > 0 and 'track_id' not in found.to_pandas()
    table.iloc[:, 0] = 0
    assert tracked.boxes['t'].min() > 0


def test_it_prints_its_counts_and_both_ends(found):
    lines = repr(found).splitlines()
    assert lines[0] == f'simulated_001: {len(found):,} boxes in 21 frames, from t=50,000 to 1,050,000 us.'
    assert f'box ({(found.boxes["class_id"] == 0).sum()})' in lines[1]
    assert lines[2:-12] == found.notes and lines[-12].split() == list(found.to_pandas())
    assert lines[-1].split()[:2] == ['1050000', f'{found.boxes["x"][-1]:.2f}']
    assert found._repr_html_().count('<tr>') == 12


def test_class_names_stay_text(found, tmp_path):
    odd = with_classes(found, HOSTILE)
    assert '<script' not in odd._repr_html_() and '&lt;script&gt;' in odd._repr_html_()
    assert set(odd.to_pandas().class_name) == set(HOSTILE)
    assert ''',"'=1+1 & ""b""",''' in odd.save(tmp_path / 'a.csv')[0].read_text()


def test_slices_by_time(found, recording):
    part = found[200_000:400_000]
    assert part.frame_times.tolist() == [200_000, 250_000, 300_000, 350_000]
    assert part.boxes.tolist() == [box for box in found.boxes.tolist() if 200_000 <= box[0] < 400_000]
    assert part.seconds(0).frame_times.tolist() == part.frame_times.tolist()
    assert part.seconds(0.07).frame_times.tolist() == [300_000, 350_000]
    first = open_events(recording).first_time
    assert found.seconds(0.22, 0.42).boxes.tolist() == found[first + 220_000 : first + 420_000].boxes.tolist()
    assert len(found.seconds(stop=0.5)) + len(found.seconds(0.5)) == len(found)
    assert pickle.loads(pickle.dumps(part)).show().shape == found.show().shape


def test_a_mask_keeps_all_frames(found):
    table = found.to_pandas()
    balls = found[table.class_name == 'ball']
    assert 0 < len(balls) < len(found) and set(balls.to_pandas().class_name) == {'ball'}
    frames = list(balls.frames())
    assert [frame.time for frame in frames] == found.frame_times.tolist()
    assert [box for frame in frames for box in frame.rows().tolist()] == balls.boxes.tolist()


def test_a_mask_from_a_sorted_table_chooses_the_same_boxes(found):
    for result in (found, found[found.confidences > 0.1]):
        wanted = result.boxes[result.confidences > 0.3].tolist()
        table = found.to_pandas()[found.confidences >= result.confidences.min()]
        for changed in (
            table.sort_values('class_confidence'),
            table.sample(frac=1, random_state=0),
            table.set_index('t'),
        ):
            assert result[changed.class_confidence > 0.3].boxes.tolist() == wanted != []
    with pytest.raises(InputError, match='does not tell which box'):
        found[found.to_pandas().set_index('t').sort_values('x').x > 50]


def test_a_folder_with_a_dot_in_its_name_ends_with_a_slash(found, tmp_path):
    with pytest.raises(InputError, match='end the name with a slash'):
        found.save(tmp_path / 'above_0.3')
    assert found.save(f'{tmp_path}/above_0.3/')[0] == tmp_path / 'above_0.3/simulated_001_bbox.npy'
    with pytest.raises(InputError, match='seconds=-1'):
        found.show(seconds=-1)


def test_a_slice_that_is_not_in_microseconds_is_told(found):
    for choice in (slice(5), slice(0.2, 0.4), slice(-3, None), slice(1, 2)):
        with pytest.raises(InputError, match=r'found\.seconds'):
            found[choice]
    for choice in (0, 't', slice(None, None, 2), [True]):
        with pytest.raises(InputError, match='to_pandas'):
            found[choice]
    with pytest.raises(InputError, match='nothing at 200000 s'):
        found.seconds(200_000)
    with pytest.warns(DataWarning, match='No frame ends in'):
        nothing = found[5_000_000:]
    assert '0 boxes in 0 frames' in repr(nothing)
    with pytest.raises(InputError, match='no frame to draw'):
        nothing.show()


def test_the_picture_has_the_frames_events_in_rgb_and_its_boxes(found, recording):
    bare = found.show(0.5, score_threshold=1)
    events = show_events(recording, 450_000, 50_001)
    np.testing.assert_array_equal(Figure().add_subplot().imshow(bare).get_array()[20:], events.rgb[20:])
    frame = found[500_000:500_001]
    best = frame.confidences.argmax()
    picture = found.show(0.5, score_threshold=frame.confidences[best])
    left, _, right, bottom = (frame.corners[best] * picture.scale).round().astype(int)
    colour = [(240, 130, 0), (160, 40, 170)][frame.boxes['class_id'][best]]
    assert tuple(picture.rgb[min(bottom - 1, 287), (left + right) // 2]) == colour
    assert picture._repr_png_().startswith(b'\x89PNG')
    only_there = found[(found.boxes['t'] == 500_000) & (found.confidences == frame.confidences[best])]
    np.testing.assert_array_equal(only_there.show(score_threshold=0), picture)


def test_the_video_is_that_of_infer(mmevent, trained, recording, found, tmp_path):
    mmevent('infer', trained / 'model.pth', recording, '--stop', 1, '--out', tmp_path)
    videos = [
        cv2.VideoCapture(str(path)) for path in (*found.save(tmp_path / 'a.webm'), tmp_path / 'simulated_001.webm')
    ]
    for _ in found.frame_times:
        (is_read, ours), (_, theirs) = (video.read() for video in videos)
        assert is_read and (ours == theirs).all()
    assert not videos[0].read()[0]


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore:The report has no pictures')
def test_the_commands_read_what_it_saves(found, recording, tmp_path):
    labels = tmp_path / 'labels'
    labels.mkdir()
    shutil.copy(recording.with_name('simulated_001_bbox.npy'), labels)
    found.save(tmp_path / 'both')
    found.save(tmp_path / 'table/simulated_001_bbox.csv')
    scores = [score_files(labels, tmp_path / name, 'coco').scores['mAP'] for name in ('both', 'table')]
    assert 0 < scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert track_files(tmp_path / 'both', tmp_path / 'tracked', dict(high_score=0.1))[0].num_tracks
    write_report(tmp_path / 'both', out=tmp_path / 'a.html', labels=labels, protocol='coco')
    assert (tmp_path / 'a.html').stat().st_size


def test_saving_spares_the_recording_and_labels(detector, recording, tmp_path):
    np.save(tmp_path / 'a.npy', open_events(recording).read(0, 100_000).to_pandas().to_records(index=False))
    found = detect(detector, tmp_path / 'a.npy', sensor_size=(128, 96))
    with pytest.raises(InputError, match='overwrite the input'):
        found.save(tmp_path / 'a.npy', overwrite=True)
    (tmp_path / 'a_bbox.csv').write_text('mine')
    with pytest.raises(InputError, match='may be labels'):
        found.save(tmp_path)
    assert not (tmp_path / 'a_bbox.npy').exists()
    with pytest.warns(DataWarning, match='holds the events too'):
        found.save(tmp_path, overwrite=True)
    with pytest.raises(InputError, match=r'\.csv'):
        found.save(tmp_path / 'a.json')


def test_a_result_without_boxes(detector, recording, found, tmp_path):
    empty = detect(detector, recording, seconds=(0, 0.07), score_threshold=1)
    assert repr(empty) == 'simulated_001: 0 boxes in 2 frames, from t=50,000 to 100,000 us.'
    assert '<table' not in empty._repr_html_() and not empty.seconds(0.01)
    assert empty.to_pandas().dtypes.to_dict() == found.to_pandas().dtypes.to_dict()
    assert [len(read_boxes(path)) for path in empty.save(tmp_path)] == [0, 0]
    assert empty.show().shape == (288, 384, 3)


@pytest.mark.slow
def test_supervision_draws_and_joins_the_frames(found, tracked):
    import supervision

    frames = tracked.to_supervision()
    assert len(frames) == len(tracked.frame_times)
    joined = supervision.Detections.merge(frames)
    table = tracked.to_pandas()
    np.testing.assert_allclose(supervision.xyxy_to_xywh(joined.xyxy), table[list('xywh')], atol=1e-4)
    columns = dict(
        joined.data, class_id=joined.class_id, track_id=joined.tracker_id, class_confidence=joined.confidence
    )
    for name, values in columns.items():
        assert values.tolist() == table[name].tolist()
    scene = np.zeros((96, 128, 3), np.uint8)
    assert supervision.LabelAnnotator().annotate(supervision.BoxAnnotator().annotate(scene, joined), joined).any()
    assert found.to_supervision()[0].tracker_id is None
    assert not any(len(frame) for frame in found[found.confidences > 1].to_supervision())


@pytest.mark.parametrize('library', ['pandas', 'supervision'])
def test_a_missing_library_is_named(found, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=f'pip install {library}'):
        getattr(found, f'to_{library}')()
