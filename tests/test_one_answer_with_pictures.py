"""Every route from events and pictures to boxes gives the same ones, whatever the settings."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mmevent import detect, open_events, read_boxes
from mmevent.labels.boxes import concatenate_boxes
from tests.fusion_cases import write_picture_list
from tests.helpers import pipeline
from tests.picture_models import fused_model, random_pictures
from tests.test_one_answer import (
    SHIFT,
    SIZE,
    SMOOTH,
    START,
    WINDOWS,
    assert_same_boxes,
    boxes_of_each_route,
    spoiled,
    write_two_cameras,
)

GEOMETRIES = {
    'none': pipeline(),
    'resize': pipeline(dict(type='ClipResize', scale=(160, 112))),
    'crop': pipeline(dict(type='ClipCrop', size=(100, 90)), dict(type='ClipPad', size=(120, 90))),
    'smooth': pipeline(dict(type='ClipCrop', size=(120, 90)), after=[SMOOTH, dict(type='ClipPad', size=(100, 80))]),
}
SCALINGS = [{}, dict(mean=0.02, std=[1.1, 0.9, 1.0, 1.2], pad_value=0.5)]
CASES = st.fixed_dictionaries(
    dict(
        clock=st.sampled_from(['shifted', 'file']),
        period=st.sampled_from([40_000, 50_000, 33_333]),
        window=st.sampled_from(WINDOWS),
        geometry=st.sampled_from(list(GEOMETRIES)),
        reset=st.sampled_from(['video', 'clip', 'frame']),
        scaling=st.sampled_from(SCALINGS),
        fusion=st.sampled_from(['gated', 'carried', 'stacked']),
        colour=st.booleans(),
        stored_in_colour=st.booleans(),
        max_age=st.sampled_from([1_000_000, 120_000]),
        loads_last=st.booleans(),
        faults=st.sets(st.sampled_from(['outside', 'small steps', 'burst ahead', 'stray', 'pause']), max_size=2),
        seed=st.integers(0, 999),
    )
)
HARDEST = dict(
    clock='shifted',
    period=50_000,
    window=dict(frames='grid'),
    geometry='smooth',
    reset='video',
    scaling=SCALINGS[1],
    fusion='carried',
    colour=True,
    stored_in_colour=True,
    max_age=120_000,
    loads_last=False,
    faults={'pause'},
    seed=0,
)
THRESHOLD = 0.05


def picture_times(case):
    """Irregular times with a gap, two in one frame, and three at the end of a frame or a microsecond from it."""
    rng = np.random.default_rng(case['seed'])
    shift = SHIFT * (case['clock'] == 'shifted')
    first_end = (START - shift) // case['period'] * case['period'] + shift
    at_ends = first_end + np.array([2, 4, 6]) * case['period'] + rng.permutation([-1, 0, 1])
    others = START + np.array([10_000, 290_000, 295_000, 560_000, 650_000]) + rng.integers(4000, size=5)
    return np.unique(np.concatenate([at_ends, others])).tolist()


def through_stream(detector, path, seed):
    """Feed random packets, and each picture at some time before the first event that follows it."""
    rng = np.random.default_rng(seed)
    file = detector.settings.open(path)
    shift = detector.settings.shift_of(file)
    pictures = detector.settings.pictures_of(file)
    events = file.read()
    events.t = events.t - shift
    cuts = np.sort(rng.integers(len(events), size=30)).tolist()
    stream = detector.stream(file.size)
    frames = []
    fed = 0
    for low, high in zip([0, *cuts], [*cuts, len(events)]):
        until = events.t[max(high - 1, 0)] + rng.choice([0, 200_000])
        if high == len(events):
            until = pictures.times[-1]
        while fed < len(pictures) and pictures.times[fed] - shift <= until:
            picture = pictures.read(fed)
            stream.feed_picture(picture, pictures.times[fed] - shift)
            picture[:] = 0
            fed += 1
        frames += stream.feed(events[low:high])
    return concatenate_boxes([frame.rows() for frame in frames + stream.flush()])


def check_routes(mmevent, trained, folder, case):
    recording = folder / 'data/test/a.h5'
    events = open_events(trained / 'data/test/simulated_001_td.dat').read(0, 700_000)
    write_two_cameras(recording, spoiled(events, case['faults'], case['seed']), 'us')
    times = picture_times(case)
    write_picture_list(recording, times, random_pictures(len(times), SIZE, case['stored_in_colour'], case['seed']))
    layout = dict(case['window'], type='prophesee', clock=case['clock'], camera='right', frame_period=case['period'])
    steps = list(GEOMETRIES[case['geometry']])
    place = -1 if case['loads_last'] else 1
    steps.insert(place, dict(type='LoadPictures', colour=case['colour'], max_age=case['max_age']))
    config, weights = fused_model(
        trained,
        folder,
        dataset=dict(data_root=str(folder / 'data'), layout=layout, pipeline=steps, clip_length=3),
        model=dict(reset_memory=case['reset'], test_cfg=dict(score_thr=THRESHOLD)),
        scaling=case['scaling'],
        colour=case['colour'],
        is_gated=case['fusion'] != 'stacked',
        carries=case['fusion'] == 'carried',
    )
    exported = folder / 'model.onnx'
    found = boxes_of_each_route(
        mmevent,
        trained,
        (config, weights),
        recording,
        folder,
        layout,
        lambda each: through_stream(each, recording, case['seed']),
    )
    for route, boxes in found.items():
        assert_same_boxes(boxes, found['test'], THRESHOLD, route)

    mmevent('infer', exported, recording, '--out', folder / 'blind', '--no-video', '--no-pictures')
    with pytest.raises(AssertionError):  # Or else the routes might agree by all leaving the pictures out.
        assert_same_boxes(read_boxes(folder / 'blind/a_bbox.npy'), found['test'], THRESHOLD, 'blind')
    assert (
        detect(exported, recording, pictures=False).boxes.tolist() == read_boxes(folder / 'blind/a_bbox.npy').tolist()
    )


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_all_routes_give_the_same_boxes_in_the_hardest_case(mmevent, trained, tmp_path):
    check_routes(mmevent, trained, tmp_path, HARDEST)


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_all_routes_give_the_same_boxes(mmevent, trained, tmp_path_factory):
    @settings(max_examples=7, phases=[Phase.generate])
    @given(CASES)
    def check(case):
        check_routes(mmevent, trained, tmp_path_factory.mktemp('routes'), case)

    check()
