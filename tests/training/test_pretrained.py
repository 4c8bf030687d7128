import pytest
import torch
from msgspec.structs import replace
from torch import nn
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card, Category, Normalisation
from gridsight.core.resize import Square, WholeImage
from gridsight.networks import build_for
from gridsight.training.recipes import papers
from gridsight.training.recipes.detector import DETECTOR, PYRAMID
from gridsight.training.tasks import make_graph

A = Card(architecture="vgg11", classes=(Category("a"), Category("b")), resize=Square(32, 32))


def convolutions(network):
    return [layer.weight for layer in network.modules() if isinstance(layer, nn.Conv2d)]


@pytest.mark.parametrize("deeper", ["vgg13", "vgg16_c", "vgg19"])
def test_a_seeds_its_first_four_convolutions_and_the_fully_connected_layers(deeper):
    trained = build_for(A)
    start = Graph(trained, A)
    seeded = make_graph(replace(A, architecture=deeper), start, papers.VGG).network
    copied = [
        at for at, ours in enumerate(convolutions(seeded)) if any(map(ours.equal, convolutions(trained)))
    ]
    assert copied == [0, 2, 4, 5]
    for part in ("summary.fc6", "summary.fc7", "output"):
        assert seeded.get_submodule(part).weight.equal(trained.get_submodule(part).weight)


def test_vgg_at_a_smaller_size_computes_what_it_would_on_enlarged_maps():
    card = replace(A, resize=Square(96, 96))
    trained = build_for(card).eval()
    start = Graph(trained, card)
    smaller = make_graph(replace(A, resize=Square(64, 64)), start, papers.VGG).network.eval()
    maps = torch.rand(2, 512, 2, 2)
    expected = trained.summary(F.adaptive_avg_pool2d(maps, 3))
    torch.testing.assert_close(smaller.summary(maps), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "deviation"),
    [
        ({}, (2 / (9 * 256)) ** 0.5),
        ({"initialisation": "glorot"}, (2 / (9 * (128 + 256))) ** 0.5),
        ({"initialisation": "normal", "deviation": 0.1}, 0.1),
    ],
)
def test_initialisations(settings, deviation):
    network = make_graph(A, None, replace(papers.VGG, **settings)).network
    assert convolutions(network)[2].std().item() == pytest.approx(deviation, rel=0.02)
    assert not any(weights.any() for name, weights in network.named_parameters() if name.endswith("bias"))


def test_hes_initialisation_allows_for_pixels_that_keep_their_range():
    pixels = torch.randint(256, (4, 32, 32, 3), dtype=torch.uint8)

    def spread(normalisation):
        torch.manual_seed(0)
        graph = make_graph(replace(A, normalisation=normalisation), None, papers.VGG)
        return graph.eval()(pixels)[0].std().item()

    assert spread(Normalisation(std=(1 / 255,) * 3)) == pytest.approx(
        spread(Normalisation(std=(0.25,) * 3)), rel=0.01
    )


def test_a_detector_keeps_the_classes_that_it_knows_among_new_ones():
    def card(*names):
        return Card(
            architecture="rfcn_resnet18",
            detector=PYRAMID,
            classes=tuple(map(Category, names)),
            thresholds=(0.5,) * len(names),
            resize=WholeImage(64, 64),
        )

    trained = build_for(start := card("cat", "dog", "person"))
    tuned = make_graph(card("helmet", "Person", "cat"), Graph(trained, start), DETECTOR).network
    background, cat, dog, person = trained.score_maps.weight.chunk(4)
    expected = torch.cat((background, (cat + dog + person) / 3, person, cat))
    torch.testing.assert_close(tuned.score_maps.weight, expected)
