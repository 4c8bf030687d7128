"""A batch's labelled objects as padded tensors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from gridsight.core.errors import GridsightError
from gridsight.networks.rfcn import boxes


class Objects(NamedTuple):
    """G slots for each of N images. A slot that is neither `wanted` nor `ignored` is padding."""

    boxes: Tensor
    """(N, G, 4)."""
    labels: Tensor
    """(N, G) zero-based classes."""
    wanted: Tensor
    """(N, G)."""
    ignored: Tensor
    """(N, G) crowds, `difficult` objects and slivers at a crop's edge."""
    labelled: Tensor | None = None
    """(N, classes) which classes were looked for in each image; None if all were, everywhere."""

    @classmethod
    def from_targets(cls, targets: Sequence[Mapping[str, Tensor]], images: Tensor, classes: int) -> Self:
        """From torchvision's form, a dict for each of the (N, 3, H, W) images, but with zero-based labels."""
        if len(targets) != len(images):
            raise GridsightError(f"targets: there are {len(targets)} for {len(images)} images; give one each")
        slots = len(targets), max(1, *(len(target["labels"]) for target in targets))
        corners, labels = torch.zeros(*slots, 4), torch.zeros(slots, dtype=torch.int64)
        wanted, ignored = torch.zeros(2, *slots, dtype=torch.bool)
        for row, target in enumerate(targets):
            used = row, slice(count := len(target["labels"]))
            given = torch.as_tensor(target["boxes"])
            if given.shape != (count, 4) and (count or given.numel()):
                raise GridsightError(
                    f"targets[{row}]: has boxes of shape {tuple(given.shape)}; give one per label, "
                    f"as ({count}, 4)"
                )
            corners[used], labels[used] = given.reshape(count, 4), torch.as_tensor(target["labels"])
            ignored[used] = torch.as_tensor(target.get("iscrowd", False))
            wanted[used] = ~ignored[used]
            if not (corners[used][:, 2:] > corners[used][:, :2]).all():
                raise GridsightError(
                    f"targets[{row}]: has an empty box; give corners x1, y1, x2, y2 in pixels"
                )
        if labels.min() < 0 or labels.max() >= classes:
            raise GridsightError(
                f"targets: labels must be from 0 to {classes - 1}; if yours begin at 1, as torchvision's do, "
                "subtract 1"
            )
        return cls(*(tensor.to(images.device) for tensor in (corners, labels, wanted, ignored)))

    def with_empty_images(self, count: int) -> Self:
        """Followed by images that are known to hold nothing."""

        def extended(values: Tensor, fill: bool) -> Tensor:
            return torch.cat((values, values.new_full((count, *values.shape[1:]), fill)))

        labelled = None if self.labelled is None else extended(self.labelled, True)
        corners, labels, wanted, ignored = (extended(values, False) for values in self[:4])
        return type(self)(corners, labels, wanted, ignored, labelled)

    def ignoring(self, regions: Tensor, marked: Tensor) -> Self:
        """With the (N, R) `marked` of (N, R, 4) regions as further ignored boxes."""
        return self._replace(
            boxes=torch.cat((self.boxes, regions), dim=1),
            labels=torch.cat((self.labels, self.labels.new_zeros(marked.shape)), dim=1),
            wanted=torch.cat((self.wanted, torch.zeros_like(marked)), dim=1),
            ignored=torch.cat((self.ignored, marked), dim=1),
        )

    def overlaps(self, candidates: Tensor) -> Tensor:
        """(N, G, R) IoU of each wanted object with (N, R, 4) or (R, 4) candidates; 0 for the other slots."""
        return boxes.iou(self.boxes[:, :, None], candidates[..., None, :, :]) * self.wanted[..., None]

    def hides(self, candidates: Tensor) -> Tensor:
        """(N, R) whether a candidate lies mostly in an ignored box, and so must not be called background."""
        candidates = candidates[..., None, :, :]
        inside = boxes.intersection(self.boxes[:, :, None], candidates) > boxes.area(candidates) / 2
        return (inside & self.ignored[..., None]).any(dim=1)

    def boxes_at(self, slots: Tensor) -> Tensor:
        """(N, R) slots to their (N, R, 4) boxes."""
        return boxes.gather(self.boxes, slots)
