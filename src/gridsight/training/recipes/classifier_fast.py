"""A classifier's `fast` recipe, which is planned for the images, the network, the time and the device."""

import logging
import math

from msgspec.structs import replace

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card, Category
from gridsight.core.model_names import DINOV2
from gridsight.core.resize import Fit, Square
from gridsight.networks import Classifier, backbone_spec, build_for
from gridsight.training import budget, probes
from gridsight.training.pretrained import Pretrained, load_if_available, transfer_weights
from gridsight.training.recipes.classifier import (
    CLASSIFIER,
    NEED_FRESH_VIEWS,
    NEED_MORE_VIEWS,
    TRANSFORMER,
    ClassifierAugmentation,
    ClassifierRecipe,
)
from gridsight.training.recipes.schema import Context, Schedule

log = logging.getLogger("gridsight")

_MOST_EPOCHS_FACTOR, _STEPS_PER_VALIDATION, _FEWEST_VALIDATIONS_TO_STOP_BY = 3, 35, 10
_STEPS_PER_EPOCH = 100
_MINUTES_WORTH_COMPILING, _STEPS_WORTH_COMPILING = 20, 30_000
_FIRST_SIZE_SHARE = 0.57
_EPOCHS_WORTH_AVERAGING = 15
_WHOLE_IMAGE_ZOOM = (0.8, 1.0)
_LEAD_WORTH_A_TEACHER = 0.05
_GROWING_COST, _TEACHER_COST = 0.65, 0.7
"""In steps at the full size: a step of a run whose images grow, and a teacher's pass."""

# A transformer's plan. Costs are in forward passes of one image.
_TRAINED_BLOCKS = 4
_TRUNK_COST, _TAIL_STEP_COST = 2 / 3, 1.25
"""The second is for all tokens, and falls with their share."""
_EPOCHS_ON_ONE_VIEW, _EPOCHS_PER_VIEW, _MOST_CACHED_VIEWS = 4, 1.5, 8
_SIDE_SHARES = {1.25: 6, 1.125: 5, 1: 3.5, 0.875: 3, 0.75: 2.5, 0.625: 2, 0.5: 0}
"""Shares of the usual input side, each with the epochs that there must be time for at it."""


def fast(context: Context, pretrained: Pretrained) -> ClassifierRecipe:
    graph, start = _for_probing(context, pretrained), pretrained.card
    backbone, spec = graph.network.backbone, backbone_spec(pretrained.architecture)
    recipe = for_fine_tuning(graph) if start else _from_scratch(spec.small_images)
    if start and start.task == "classification" and start.knows(context.data.dataset.classes):
        recipe = replace(recipe, head_images=0)  # The trained head carries over.
    framing = probes.framing(graph, context)
    recipe = _with_fit(recipe, context, graph.card, framing)
    if context.prefer == "speed" and start and _repays_a_teacher(graph, context):
        recipe = replace(recipe, teacher=DINOV2)
    if not context.on_cpu or (spec.small_images and not start):
        recipe = _with_larger_batches(recipe, context, 128 if spec.small_images else 64)
    if start and backbone.prefix_tokens is not None:
        recipe = _transformer_plan(recipe, context, graph, framing)
    elif context.open_ended:
        recipe = _stopping_by_itself(recipe, context)
    elif start:
        recipe = _convolutional_plan(recipe, context, graph, framing)
    if context.setting("schedule.shape", None) == "plateau":  # It can cut only as often as it validates.
        recipe = replace(
            recipe, validations=max(recipe.validations, context.setting("epochs", recipe.epochs))
        )
    recipe = _with_mirroring(recipe, context, graph, trusted=framing.informative or not start)
    return replace(recipe, compile=context.hardware.can_compile and _repays_compiling(recipe, context))


def for_fine_tuning(graph: Graph) -> ClassifierRecipe:
    """What suits this trained network, whatever the data and the time."""
    backbone = graph.network.backbone
    if backbone.prefix_tokens is not None:
        return replace(TRANSFORMER, frozen_stages=max(1, len(backbone.widths) - _TRAINED_BLOCKS))
    share = backbone_spec(graph.card.architecture).backbone_share or CLASSIFIER.optimiser.backbone_share
    return replace(CLASSIFIER, optimiser=replace(CLASSIFIER.optimiser, backbone_share=share))


def _for_probing(context: Context, pretrained: Pretrained) -> Graph:
    """The starting network as a classifier. Even random features show which way an image faces."""
    source = pretrained.graph
    if source and source.card.architecture == pretrained.architecture:
        return source
    side = 32 if backbone_spec(pretrained.architecture).small_images else 224
    card = Card(
        architecture=pretrained.architecture,
        classes=(Category("any"),),
        resize=Square(context.setting("size", side), context.setting("size", side)),
        compression=source.card.compression if source else None,
    )
    with context.hardware.own_generators():
        context.hardware.seed(context.seed)
        network = build_for(card)
    if source:
        transfer_weights(source, network, card)
    return Graph(network, card)


def _from_scratch(small_images: bool) -> ClassifierRecipe:
    optimiser = replace(CLASSIFIER.optimiser, rate=2e-3, backbone_share=1)
    recipe = replace(CLASSIFIER, epochs=5 * CLASSIFIER.epochs, head_images=0, optimiser=optimiser)
    # Resampling tiny images blurs what little they show.
    return replace(recipe, augmentation=ClassifierAugmentation(crop="shift")) if small_images else recipe


def _with_fit(
    recipe: ClassifierRecipe, context: Context, start: Card, framing: probes.Framing
) -> ClassifierRecipe:
    """Images are cropped only on evidence that their edges can be spared."""
    assert isinstance(start.resize, Square)
    fit: Fit | None = context.setting("fit", None)
    if fit is None and (start.resize.fit != "crop" or start.knows(context.data.dataset.classes)):
        fit = start.resize.fit
    elif fit is None and context.setting("augmentation.crop", "zoom") in ("scale", "area"):
        fit = "crop"  # As in the papers that these crops are from.
    elif fit is None and framing.centred:
        fit = "crop"
        log.info("Cropping to the centre, which tells the class. --set fit=stretch keeps the edges")
    elif fit is None:
        fit = "stretch"
        log.info("Keeping whole images, since the edges may matter. --set fit=crop cuts them off")
    if fit != "crop" and recipe.augmentation.crop == "zoom":
        recipe = replace(recipe, augmentation=replace(recipe.augmentation, zoom=_WHOLE_IMAGE_ZOOM))
    return replace(recipe, fit=fit)


def _with_mirroring(
    recipe: ClassifierRecipe, context: Context, graph: Graph, *, trusted: bool
) -> ClassifierRecipe:
    """`trusted` is whether these features would show it, if orientation told the class."""
    if "augmentation.flip" in context.overrides.values:
        return recipe
    if context.setting("cached_views", recipe.cached_views) == 1:
        flip, reason = False, "each image is seen in one view"
    elif trusted and probes.may_mirror(graph, context):
        flip, reason = True, "which way an image faces does not tell its class"
    else:
        flip, reason = False, "which way an image faces may tell its class"
    log.info("%s, since %s", "Mirroring at random" if flip else "Not mirroring", reason)
    return replace(recipe, augmentation=replace(recipe.augmentation, flip=flip))


def _repays_a_teacher(student: Graph, context: Context) -> bool:
    if "teacher" in context.overrides.values or student.card.architecture == DINOV2:
        return False
    if (teacher := load_if_available(DINOV2)) is None:
        return False
    (ours, theirs), _ = probes.compare([student, teacher], context)
    repays = theirs >= max(probes.INFORMATIVE, ours + _LEAD_WORTH_A_TEACHER)
    verdict = "teaches" if repays else "has too little to teach"
    log.info("%s (probe score %.2f) %s %s (%.2f)", DINOV2, theirs, verdict, student.card.architecture, ours)
    return repays


def _transformer_plan(
    recipe: ClassifierRecipe, context: Context, graph: Graph, framing: probes.Framing
) -> ClassifierRecipe:
    """The largest input that leaves time for a few epochs, and then more views and epochs."""
    resize, patch = graph.card.resize, graph.network.backbone.size_multiple
    assert isinstance(resize, Square)
    # A subject that may be small or anywhere could be in the tokens that are dropped.
    share = context.setting(
        "token_share", recipe.token_share if framing.informative and framing.centred else 1.0
    )
    size, views = context.setting("size", resize.size), 0
    epochs: float = context.setting("epochs", recipe.epochs)
    step = _TAIL_STEP_COST * share
    if context.minutes is not None:
        usual, passes = size, budget.affordable_images(graph, size, context)
        settled = "size" in context.overrides.values or not recipe.head_images
        for side_share, wanted in ({1: 0} if settled else _SIDE_SHARES).items():
            size = usual if settled else max(3, round(side_share * usual / patch)) * patch
            affordable = passes * (usual / size) ** 2.2 - len(context.data.val)  # Attention grows faster.
            spare = affordable / len(context.data.train) - 1  # After the probe, which fills the first view.
            if spare >= wanted * step:
                break
        first = min(max(spare / step, 1), _EPOCHS_ON_ONE_VIEW)
        epochs = first + max(0, spare - first * step) / (step + _TRUNK_COST / _EPOCHS_PER_VIEW)
    given = any(context.setting(key, off) != off for key, off in NEED_FRESH_VIEWS.items())
    if context.on_cpu and context.setting("frozen_stages", 1) and not (given or recipe.teacher):
        views = 1 + int(max(0, epochs - _EPOCHS_ON_ONE_VIEW) / _EPOCHS_PER_VIEW)
        if any(context.setting(key, False) for key in NEED_MORE_VIEWS):
            views = max(views, 2)
    haste = min(max(math.sqrt(_EPOCHS_ON_ONE_VIEW / epochs), 0.3), 1.5)
    return replace(
        recipe,
        size=size,
        token_share=share,
        cached_views=views if views <= _MOST_CACHED_VIEWS else 0,
        optimiser=replace(recipe.optimiser, rate=round(haste * recipe.optimiser.rate, 7)),
        averaged_share=0.5 if epochs >= _EPOCHS_WORTH_AVERAGING else 0.0,
    )


def _convolutional_plan(
    recipe: ClassifierRecipe, context: Context, graph: Graph, framing: probes.Framing
) -> ClassifierRecipe:
    """A short run must move its weights quickly, and a long one must not forget what they knew."""
    assert isinstance(graph.card.resize, Square)
    assert isinstance(graph.network, Classifier)
    # A GPU's step is mostly launches, which smaller images do not save.
    grows = context.on_cpu and not graph.network.backbone.fixed_size
    epochs: float = context.setting("epochs", recipe.epochs)
    if context.minutes is not None:
        trained = [
            *graph.network.backbone.stages[recipe.frozen_stages :].parameters(),
            graph.network.output.bias,
        ]
        images = budget.affordable_images(
            graph, context.setting("size", graph.card.resize.size), context, trained
        )
        cost = (_GROWING_COST if grows else 1) + (_TEACHER_COST if recipe.teacher else 0)
        epochs = max(images / cost / len(context.data.train), 0.1)
        if context.on_cpu and epochs < recipe.epochs:
            recipe = replace(recipe, frozen_stages=recipe.frozen_stages + 1, unfreezing=0.3)
            if not framing.informative:  # The time is better spent on changing such features.
                recipe = replace(recipe, unfreezing=0.0, head_images=recipe.head_images // 10)
    if backbone_spec(graph.card.architecture).backbone_share:  # It bears no higher rate.
        return recipe
    haste = min(max(recipe.epochs / epochs, 0.6), 2)
    return replace(
        recipe,
        optimiser=replace(recipe.optimiser, backbone_share=round(haste * recipe.optimiser.backbone_share, 3)),
        first_size_share=_FIRST_SIZE_SHARE if grows else 1.0,
        averaged_share=0.5 if epochs >= _EPOCHS_WORTH_AVERAGING else 0.0,
    )


def _stopping_by_itself(recipe: ClassifierRecipe, context: Context) -> ClassifierRecipe:
    epochs = _MOST_EPOCHS_FACTOR * recipe.epochs
    validations = epochs * len(context.data.train) // recipe.batch_size // _STEPS_PER_VALIDATION
    other_shape = context.setting("schedule.shape", "plateau") != "plateau"
    if (
        other_shape
        or "averaged_share" in context.overrides.values
        or validations < _FEWEST_VALIDATIONS_TO_STOP_BY
    ):
        return recipe
    schedule = Schedule(shape="plateau", warmup=0.02, most_cuts=1, stop=True)
    return replace(recipe, epochs=epochs, validations=validations, schedule=schedule)


def _with_larger_batches(recipe: ClassifierRecipe, context: Context, most: int) -> ClassifierRecipe:
    """A step of few images is mostly overhead where they are tiny, or the device is a GPU."""
    batch_size = min(max(len(context.data.train) // _STEPS_PER_EPOCH, recipe.batch_size), most)
    rate = recipe.optimiser.rate * math.sqrt(batch_size / recipe.batch_size)
    return replace(recipe, batch_size=batch_size, optimiser=replace(recipe.optimiser, rate=rate))


def _repays_compiling(recipe: ClassifierRecipe, context: Context) -> bool:
    if context.minutes is not None:
        return context.minutes >= _MINUTES_WORTH_COMPILING
    images = context.setting("epochs", recipe.epochs) * len(context.data.train)
    return images >= _STEPS_WORTH_COMPILING * context.setting("batch_size", recipe.batch_size)
