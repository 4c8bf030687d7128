import pytest
from msgspec.structs import replace

import gridsight
from gridsight import GridsightError
from gridsight.data import training_data
from gridsight.training.pretrained import load_pretrained
from gridsight.training.recipes import papers
from gridsight.training.recipes.resolve import check_overrides, resolve_recipe
from gridsight.training.tasks.classification import ClassificationTask
from tests.helpers import context_for


@pytest.fixture
def choose(scenes):
    data = training_data(scenes, seed=0)

    def choose(source="fast", weights=None, **changes):
        context = context_for(data, recipe=source, **changes)
        check_overrides(context.overrides, "detection")
        return resolve_recipe(context, load_pretrained("detection", "rfcn_resnet18", weights))

    return choose


def test_a_file_may_change_any_recipe(choose, tmp_path):
    (tmp_path / "mine.toml").write_text('base = "paper"\ntraining = "joint"\n')
    assert choose(tmp_path / "mine.toml") == replace(papers.VOC, training="joint")


def test_settings_win_over_a_file_which_wins_over_the_recipe(choose, tmp_path):
    (tmp_path / "mine.toml").write_text("epochs = 3\nbatch_size = 2\n[detector]\nbins = 7\n", "utf-8-sig")
    recipe = choose(tmp_path / "mine.toml", **{"epochs": 4, "optimiser.rate": 1})
    assert (recipe.epochs, recipe.batch_size, recipe.detector.bins, recipe.optimiser.rate) == (4, 2, 7, 1)
    assert recipe.loss == choose().loss


def test_another_batch_size_gets_its_own_rate_unless_one_is_given(choose):
    usual = choose()
    assert choose(batch_size=4 * usual.batch_size).optimiser.rate == 2 * usual.optimiser.rate
    assert choose(batch_size=32, **{"optimiser.rate": 0.5}).optimiser.rate == 0.5


def test_a_files_epochs_are_not_overridden_by_minutes(colours, tmp_path):
    (file := tmp_path / "mine.toml").write_text("epochs = 3")
    with pytest.raises(GridsightError, match=r"not both; .*mine.toml sets epochs"):
        gridsight.train(colours, recipe=file, minutes=1, out=tmp_path / "run")


def test_nothing_is_frozen_from_scratch(choose):
    recipe = choose(weights="none")
    assert (recipe.frozen_stages, recipe.frozen_norm) == (0, "none")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"detector.bin": 3}, "Did you mean 'detector.bins'"),
        ({"lr": 0.1}, "Did you mean 'optimiser.rate'"),
        ({"optimizer.weight-decay": 0.1}, "Did you mean 'optimiser.weight_decay'"),
        ({"augmentation.scales": [320]}, "would have no effect; it needs augmentation.crop=none"),
        ({"schedule.cuts": [0.5]}, "needs schedule.shape=steps"),
        ({"schedule.patience": 2}, "needs schedule.shape=plateau"),
        ({"optimiser.nesterov": False}, "needs optimiser.name=sgd"),
        ({"unfreezing": 0.5, "frozen_stages": 5}, "needs a smaller frozen_stages"),
        ({"normalisation": "mean"}, "needs --weights none"),
        ({"detector.bins": 0}, ">= 1 - at `detector.bins`"),
        ({"epochs": "many"}, "Expected `int`"),
        ({"source": "quick"}, "quick: no such recipe"),
        ({"source": "absent.toml"}, "absent.toml: cannot be read"),
    ],
)
def test_mistakes_are_named(choose, changes, message):
    with pytest.raises(GridsightError, match=message):
        choose(**changes)


def test_a_transformers_cache_of_views_gives_way_to_the_augmentation_that_is_asked_for(colours):
    data, start = training_data(colours, seed=0), load_pretrained("classification", "dinov2_small", None)

    def views(cached=None, **settings):
        given = {f"augmentation.{key}": value for key, value in settings.items()} | {
            "fit": "crop",
            "epochs": 2,
        }
        given |= {"cached_views": cached} if cached else {}
        return resolve_recipe(context_for(data, **given), start).cached_views

    assert [views(flip=False, colour=0), views(flip=True), views(flip=False, colour=0.3)] == [1, 2, 0]
    with pytest.raises(GridsightError, match="needs cached_views of 0, or of 2 or more"):
        views(flip=True, cached=1)


def test_a_learning_rate_is_never_handed_to_a_network_that_the_user_did_not_expect(colours):
    context = context_for(training_data(colours, seed=0), **{"optimiser.rate": 1e-3})
    chosen = load_pretrained("classification", *ClassificationTask.choose_model(context, None, None))
    assert chosen.architecture == "densenet121"
