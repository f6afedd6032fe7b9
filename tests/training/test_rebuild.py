"""The command that rebuilds the default method's weights."""

import subprocess
import sys
from itertools import count, islice

import pytest
import torch
from torch.nn import functional

import allred
from allred.methods import shipped_model
from allred.methods.default import maps
from allred.methods.default.tissue_network import RESNET, TissueNetwork
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import trained_module
from allred.slides.stains import SlideColour
from allred.slides.synthetic import draw_slide
from allred.training.default.learning import Batch
from allred.training.default.narrowing import NARROW, narrowed
from allred.training.default.replay import replayed


@pytest.mark.parametrize("is_quartered", [True, False])
def test_replayed_crops_keep_their_targets(is_quartered):
    def maps_of(codes):
        fine = functional.avg_pool2d(codes.permute(0, 3, 1, 2)[:, :2], 2)
        whole = functional.avg_pool2d(fine[:, :1], 2)
        return torch.cat([functional.pixel_unshuffle(fine, 2), whole], 1) if is_quartered else whole

    torch.manual_seed(0)
    crops = (torch.randint(256, (6, 16, 16, 3)).float() for _ in count())
    for batch in islice(replayed((Batch(c, maps_of(c), maps_of(c)) for c in crops), 4, seed=0), 20):
        assert len(batch.codes) == 24
        assert torch.allclose(batch.targets, maps_of(batch.codes), atol=0.1)


def widened(narrow):
    """ResNet's shape, where the added channels are busy and nothing listens to them."""
    weights = TissueNetwork().state_dict()
    for name, values in narrow.state_dict().items():
        if name == "conv1.weight":
            values = functional.pad(values, (1, 1, 1, 1))
        if values.ndim == 4:
            weights[name][: len(values)] = 0
        weights[name][tuple(map(slice, values.shape))] = values
    wide = TissueNetwork(NARROW)
    wide.load_state_dict(weights)
    return wide.eval()


def test_narrowing_finds_the_channels_that_matter():
    torch.manual_seed(0)
    shipped = trained_module(ModelFolder.open(shipped_model("default")), "tissue", TissueNetwork())
    wide = widened(shipped)
    assert (shipped.shape, wide.shape) == (NARROW, RESNET)
    pixels = draw_slide(2048, 2304, stroma_share=0.5).pixels[::2, ::2]
    codes = torch.tensor(maps.encode(SlideColour((243, 243, 243)).optical_density(pixels)))
    crops = codes[128:].unfold(0, 128, 128).unfold(1, 128, 128).flatten(0, 1).movedim(1, -1)
    narrow = narrowed(wide, (Batch(crop[None], crop, crop) for crop in crops), steps=1)
    with torch.no_grad():
        found, wanted = (network(codes[None, :128])[0, 0].sigmoid() for network in (narrow, shipped))
    assert wanted.std() > 0.2
    assert (found - wanted).abs().mean() < 0.02


@pytest.mark.full
def test_a_few_more_steps_give_a_model_that_scores(data, tmp_path):
    arguments = [data, "--out", tmp_path, "--start", shipped_model("default"), "--nucleus-steps", "4"]
    arguments += ["--tissue-steps", "4"]
    subprocess.run([sys.executable, "-m", "allred.training.default", *arguments], check=True)
    slide = draw_slide()
    shipped, rebuilt = (allred.analyze(slide, settings=allred.Settings(model=m)) for m in (None, tmp_path))
    assert rebuilt.run.model_hash != shipped.run.model_hash
    assert rebuilt.percent_positive == pytest.approx(shipped.percent_positive, abs=3)
