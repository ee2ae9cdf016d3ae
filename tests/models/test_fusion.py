import pytest
import torch
from mmdet.registry import MODELS

from mmevent import ClipDataSample, ConvLSTMBackbone, FusionBackbone, InputError
from tests.fusion_cases import fusion_config

WIDTHS = dict(channels=(4, 8, 8, 8))


def clip_with_pictures(channels=6):
    torch.manual_seed(0)
    clip = torch.randint(0, 5, (2, 3, channels, 64, 96)).float()
    clip[:, :, 4:] = torch.randint(1, 256, clip[:, :, 4:].shape)
    return clip


def clip_with_one_picture():
    clip = clip_with_pictures()
    clip[:, :, 4] = clip[:, :1, 4].clone()
    clip[:, :, 5] = torch.tensor([255, 200, 145]).view(3, 1, 1)
    return clip


def same(first, second):
    return all(torch.allclose(one, other, atol=1e-6) for one, other in zip(first, second, strict=True))


@pytest.mark.parametrize('picture_channels', [2, 4])
def test_without_a_picture_it_is_the_backbone_of_events_alone(picture_channels):
    clip = clip_with_pictures(4 + picture_channels)
    plain = ConvLSTMBackbone(4, **WIDTHS)
    fusing = FusionBackbone(4 + picture_channels, picture_channels, **WIDTHS)
    cut_off = FusionBackbone(4 + picture_channels, picture_channels, use_pictures=False, **WIDTHS)
    for backbone in (fusing, cut_off):
        for parameter in backbone.picture_branch.parameters():  # Untrained, it would give zeros for a blank by itself.
            torch.nn.init.normal_(parameter)
        assert not backbone.load_state_dict(plain.state_dict(), strict=False).unexpected_keys
    expected, _ = plain(clip[:, :, :4])
    assert same(cut_off(clip)[0], expected)
    assert not same(fusing(clip)[0], expected)
    clip[:, :, 4:] = 0
    assert same(fusing(clip)[0], expected)


def test_the_memory_keeps_a_picture_and_no_frame_sees_a_later_one():
    backbone = FusionBackbone(6, **WIDTHS)
    blank = clip_with_pictures()
    blank[:, [0, 2], 4:] = 0
    shown = blank.clone()
    blank[:, 1, 4:] = 0
    with_picture, without = backbone(shown)[0][0], backbone(blank)[0][0]
    assert torch.equal(with_picture[:, 0], without[:, 0])
    assert not torch.allclose(with_picture[:, 2], without[:, 2], atol=1e-4)

    first, state = backbone(shown[:, :2])
    second, _ = backbone(shown[:, 2:], state)
    assert same([torch.cat([first[0], second[0]], 1)], [with_picture])


def test_the_age_matters_and_events_can_be_left_out():
    clip = clip_with_one_picture()
    stale = clip.clone()
    stale[:, :, -1] = 1
    backbone = FusionBackbone(6, use_events=False, carry_pictures=True, **WIDTHS)
    assert not same(backbone(clip)[0], backbone(stale)[0])
    quiet = clip.clone()
    quiet[:, :, :4] = 0
    assert same(backbone(clip)[0], backbone(quiet)[0])


@pytest.mark.parametrize('options', [{}, dict(use_events=False), dict(use_pictures=False)])
@pytest.mark.parametrize('carries', [False, True])
def test_every_parameter_that_asks_for_a_gradient_gets_one_also_without_pictures(options, carries):
    backbone = FusionBackbone(6, carry_pictures=carries, **WIDTHS, **options)
    features, _ = backbone(torch.zeros(1, 2, 6, 32, 32))
    sum(level.sum() for level in features).backward()
    assert all(parameter.grad is not None for parameter in backbone.parameters() if parameter.requires_grad)


def test_a_carried_picture_changes_only_later_frames_and_goes_on_in_the_next_clip():
    carrying = FusionBackbone(6, carry_pictures=True, **WIDTHS)
    plain = FusionBackbone(6, **WIDTHS)
    assert not plain.load_state_dict(carrying.state_dict(), strict=False).missing_keys
    clip = clip_with_one_picture()
    carried, uncarried = carrying(clip)[0][0], plain(clip)[0][0]
    assert same([carried[:, 0]], [uncarried[:, 0]])
    assert not torch.allclose(carried[:, 1], uncarried[:, 1], atol=1e-4)

    first, state = carrying(clip[:, :2])
    second, _ = carrying(clip[:, 2:], state)
    assert same([torch.cat([first[0], second[0]], 1)], [carried])


def test_a_representation_with_other_polarities_than_the_carrier_is_refused():
    model = fusion_config().model
    model.backbone.carry_pictures = True
    preprocessor = MODELS.build(model).data_preprocessor
    facts = dict(content='events', input_layers=dict(pictures=slice(4, 6)))

    def prepare(layout):
        sample = ClipDataSample(metainfo=dict(facts, polarity_layout=layout))
        return preprocessor(dict(inputs=[clip_with_pictures()[0]], data_samples=[sample]))

    assert prepare('blocks')['inputs'].shape == (1, 3, 6, 64, 96)
    with pytest.raises(InputError, match="polarity_layout is 'blocks', but that of the representation is 'signed'"):
        prepare('signed')


@pytest.mark.parametrize('mean', [1, [1, 1, 1, 1]])
def test_the_preprocessor_normalises_and_pads_only_the_events(mean):
    model = fusion_config().model
    model.data_preprocessor.update(mean=mean, std=2, pad_value=7)
    clip = clip_with_pictures()[0, :, :, :50].to(torch.uint8)
    (batch,) = MODELS.build(model).data_preprocessor(dict(inputs=[clip]))['inputs']
    assert torch.equal(batch[:, :4, :50], (clip[:, :4].float() - 1) / 2)
    assert torch.equal(batch[:, 4:, :50], clip[:, 4:].float())
    assert (batch[:, :4, 50:] == 7).all() and not batch[:, 4:, 50:].any()


@pytest.mark.parametrize(
    'options', [dict(picture_channels=3), dict(in_channels=2), dict(use_events=False, use_pictures=False)]
)
def test_settings_that_cannot_work_are_refused(options):
    with pytest.raises(InputError, match='FusionBackbone'):
        FusionBackbone(**options)
