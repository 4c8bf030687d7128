import pytest
import torch
from msgspec.structs import replace

from gridsight import GridsightError
from gridsight.artifacts import hub
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph, save_slim_model
from gridsight.core.card import Card, Category, Provenance
from gridsight.core.resize import WholeImage
from gridsight.training.recipes.detector import DETECTOR, PYRAMID
from gridsight.training.tasks import make_graph

REPOSITORY = "timm/resnet18.tv_in1k"


@pytest.fixture
def graph():
    card = Card(
        architecture="rfcn_resnet18",
        detector=replace(PYRAMID, width=8, proposal_width=8),
        classes=(Category("a"),),
        thresholds=(0.5,),
        resize=WholeImage(64, 64),
        provenance=Provenance(weights=REPOSITORY),
    )
    return make_graph(card, load_graph(locate("resnet18")), DETECTOR)


def test_a_slim_file_opens_whole_with_the_revision_that_it_names(graph, tmp_path, monkeypatch):
    save_slim_model(graph, path := tmp_path / "slim.safetensors")
    assert path.stat().st_size < 100_000
    torch.testing.assert_close(
        load_graph(locate(path)).state_dict(), graph.state_dict(), rtol=1e-3, atol=1e-6
    )
    monkeypatch.setitem(hub.PINNED, REPOSITORY, hub.PINNED[REPOSITORY]._replace(revision="later"))
    with pytest.raises(GridsightError, match="needs revision"):
        load_graph(locate(path))


def test_a_backbone_that_has_learned_is_not_left_out(graph, tmp_path):
    next(graph.network.backbone.parameters()).data += 1
    with pytest.raises(GridsightError, match="has been trained"):
        save_slim_model(graph, tmp_path / "slim.safetensors")
