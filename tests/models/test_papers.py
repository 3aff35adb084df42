"""Against the counts in the papers' ablation tables and the layer tables derived from them."""

import pytest
import torch
from torch.nn import functional as F

from duskdet.models.cost import cost
from duskdet.models.esm.fusion import fusion
from duskdet.models.esm.reconstruction import SRBranch
from duskdet.models.families import preset_spec
from duskdet.models.isdg.dysparse import DySparse, routed_attention
from duskdet.models.isdg.head import SASD
from duskdet.models.isdg.ibc import IBCConv
from duskdet.models.isdg.yolov13 import AreaAttention, HyperACE
from duskdet.models.weights import build


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def network(name, classes=8):
    return build(preset_spec(name, tuple(map(str, range(classes)))))


@pytest.mark.parametrize(
    ("name", "parameters", "gflops"),
    [
        ("isdg-baseline", 3_601_631, 5.57),
        ("isdg-ibc", 2_496_063, 4.60),
        ("isdg-sasd", 5_294_776, 7.74),
        ("isdg-dysparse", 3_648_479, 5.94),
        ("isdg-sasd-dysparse", 5_341_624, 8.12),
        ("isdg-ibc-dysparse", 2_542_911, 4.98),
        ("isdg-ibc-sasd", 4_189_208, 6.78),
        ("isdg-net", 4_236_056, 7.15),
        ("esm-yolo-plus", 5_140_211, 2 * 20.81),
        ("esm-baseline", 4_852_045, 2 * 17.91),
    ],
)
def test_size_and_cost(name, parameters, gflops):
    assert cost(preset_spec(name, tuple("abcdefgh"))) == (parameters, pytest.approx(gflops, abs=0.011))


def test_sizes_of_the_parts():
    assert [count(IBCConv(64)), count(IBCConv(128)), count(DySparse()), count(HyperACE())] == [
        44_688,
        171_296,
        35_776,
        273_536,
    ]
    assert [count(SASD(level)) for level in range(3)] == [65_139, 261_107, 1_046_259]
    assert [count(fusion(name)) for name in ("meaf", "bef", "mf")] == [2_060, 1_952, 1_958]
    assert [count(SRBranch.full(True)), count(network("esm-yolo-plus", 5))] == [2_880_708, 5_139_050]
    assert count(network("esm-three-levels")) > 7_000_000


def attention(queries, keys, values):
    heads = [part.unflatten(-1, (2, 32)).transpose(-2, -3) for part in (queries, keys, values)]
    return ((heads[0] @ heads[1].mT / 32**0.5).softmax(-1) @ heads[2]).transpose(-2, -3).flatten(-2)


@pytest.mark.parametrize("size", [(16, 24), (12, 20), (4, 4)])
def test_dysparse_with_all_regions_is_full_attention(size):
    qkv = torch.randn(2, *size, 192, generator=torch.Generator().manual_seed(0))
    expected = attention(*qkv.flatten(1, 2).chunk(3, -1))
    torch.testing.assert_close(routed_attention(qkv, 8, 64).flatten(1, 2), expected, atol=1e-5, rtol=1e-4)


def test_dysparse_routes_each_region_to_its_four_best():
    qkv = torch.randn(2, 12, 20, 192, generator=torch.Generator().manual_seed(0))
    places = [(slice(y, y + 2), slice(x, x + 3)) for y in range(0, 12, 2) for x in range(0, 20, 3)]
    regions = [qkv[1][place].flatten(0, 1) for place in places]
    means = torch.stack([region.mean(0) for region in regions])
    actual = routed_attention(qkv, 8, 4)[1]
    for place, region, mean in zip(places, regions, means, strict=True):
        gathered = torch.cat([regions[index] for index in (means[:, 64:128] @ mean[:64]).topk(4).indices])
        expected = attention(region[:, :64], gathered[:, 64:128], gathered[:, 128:])
        torch.testing.assert_close(actual[place].flatten(0, 1), expected, atol=1e-5, rtol=1e-4)


def test_area_attention_stays_within_its_band():
    torch.manual_seed(0)
    layer, x = AreaAttention(64, 4).eval(), torch.randn(1, 64, 16, 6)
    changed = (layer(x) - layer(x + F.pad(torch.ones(1, 64, 1, 6), (0, 0, 0, 15)))).abs().amax((0, 1, 3)) > 1e-6
    assert changed.tolist() == [True] * 4 + [False] * 12
