import pytest
import torch

from gridsight.training.loop.schedule import rate_share
from gridsight.training.recipes import papers
from gridsight.training.recipes.settings import Schedule


def sgd():
    return torch.optim.SGD([torch.zeros(1)], lr=1)


def test_the_linear_rate_rises_holds_and_falls_to_zero():
    shares = [rate_share(Schedule(warmup=0.1), done, []) for done in (0.05, 0.1, 0.25, 0.625, 1)]
    assert shares == [0.5, 1, 1, 0.5, 0]


@pytest.mark.parametrize(("recipe", "milestones"), [(papers.CIFAR, [150, 225]), (papers.IMAGENET, [30, 60])])
def test_steps_fall_on_the_papers_epochs(recipe, milestones):
    reference = torch.optim.lr_scheduler.MultiStepLR(sgd(), milestones)
    for epoch in range(recipe.epochs):
        assert [rate_share(recipe.schedule, epoch / recipe.epochs, [])] == pytest.approx(
            reference.get_last_lr()
        )
        reference.optimizer.step()
        reference.step()


def test_plateaus_are_pytorchs_up_to_three_cuts():
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd(), "max", patience=2, threshold=0, min_lr=1e-3)
    scores = [1, 2, 2, 1, 3, 3, 2, 1, 4, *[4] * 12]
    for count, score in enumerate(scores, start=1):
        reference.step(score)
        assert [rate_share(papers.VGG.schedule, 0.5, scores[:count])] == pytest.approx(
            reference.get_last_lr()
        )
    assert reference.get_last_lr() == pytest.approx([1e-3])
