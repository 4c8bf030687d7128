import json
from pathlib import Path

import pytest

from gridsight import GridsightError
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square

CARD = Card(architecture="resnet18", classes=(Category("cat", "n1"), Category("개")), resize=Square(224, 256))


def read(**changes):
    fields = json.loads(CARD.to_metadata()["gridsight"]) | changes
    return Card.from_metadata({"gridsight": json.dumps(fields)}, Path("m.safetensors"))


def test_a_card_survives_storage():
    assert read() == CARD


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99, "novelty": 1}, "newer than this release"),
        ({"novelty": 1}, "unknown field `novelty`"),
        ({"classes": [{"name": "a"}, {"name": "a"}]}, "not unique"),
        ({"architecture": "rfcn_resnet18"}, "detector settings"),
    ],
)
def test_a_bad_card_is_refused_by_name(changes, message):
    with pytest.raises(GridsightError, match=f"m.safetensors: .*{message}"):
        read(**changes)
