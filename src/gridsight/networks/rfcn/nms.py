"""Non-maximum suppression with a result of fixed size, so that no later shape depends on the picture."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from gridsight.networks.rfcn.boxes import gather


# The host reads how many boxes are left, which a CUDA graph cannot record, so the compiler must go around it.
@torch.library.custom_op("gridsight::suppress", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def suppress(
    boxes: Tensor, scores: Tensor, overlap: float, floor: float, candidates: int, keep: int
) -> Tensor:
    """Greedy NMS at IoU `overlap` over each image's best `candidates` that score above `floor`.

    Takes (N, R, 4) boxes and (N, R) scores. Returns (N, keep) indices, best first, padded with -1.
    It is one operator so that an export can swap in ONNX's NonMaxSuppression.
    """
    best_scores, best = scores.topk(min(candidates, scores.shape[1]))
    images, ranks = (best_scores > floor).nonzero(as_tuple=True)
    contenders = best[images, ranks]
    kept = batched_nms(boxes[images, contenders], best_scores[images, ranks], images, overlap)
    # A survivor's place in its row is the number of survivors up to it; the others go to a spare column.
    survived = torch.zeros_like(best, dtype=torch.bool).index_put_((images[kept], ranks[kept]), kept >= 0)
    places = torch.where(survived, survived.cumsum(1) - 1, keep).clamp(max=keep)
    return best.new_full((len(best), keep + 1), -1).scatter_(1, places, best)[:, :keep].contiguous()


@suppress.register_fake
def _(boxes: Tensor, scores: Tensor, overlap: float, floor: float, candidates: int, keep: int) -> Tensor:
    return boxes.new_empty((boxes.shape[0], keep), dtype=torch.int64)


def take(boxes: Tensor, scores: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The (N, K, 4) boxes and (N, K) scores that `suppress` chose; padding scores 0."""
    rows = indices.clamp(min=0)
    return gather(boxes, rows), scores.gather(1, rows) * (indices >= 0)
