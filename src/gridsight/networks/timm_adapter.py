"""Any of timm's networks as a backbone. timm is imported only when one is built."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from gridsight.core.errors import GridsightError, suggestion
from gridsight.networks.backbone import Backbone, Classifier


class TimmBackbone(Backbone):
    """A timm network without its last layer. Its `feature_info` says where the stages end."""

    splittable = False

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        levels = self._levels()
        self.widths = tuple(level["num_chs"] for level in levels)
        self.strides = tuple(level["reduction"] for level in levels)
        self._depthwise = any(
            isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels for layer in model.modules()
        )
        if model.pretrained_cfg.get("fixed_input_size"):
            self.fixed_size = model.pretrained_cfg["input_size"][-1]

    @property
    def stages(self) -> nn.ModuleList:  # type: ignore[override]
        """Made when asked for, so that each weight has one name in a file: timm's."""
        ends = [level["module"] for level in self._levels()][:-1]
        stages = [nn.ModuleList([nn.ParameterList(self.model.parameters(recurse=False))])]
        for name, layer in _layers_around(self.model, ends):
            stages[-1].append(layer)
            if name in ends:
                stages.append(nn.ModuleList())
        return nn.ModuleList(stages)

    def forward(self, images: Tensor, depth: int | None = None) -> list[Tensor]:
        wanted = list(range(len(self.widths)))[:depth]
        with self._precision(images):
            return self.model.forward_intermediates(images, wanted, stop_early=True, intermediates_only=True)

    def run_stages(self, inputs: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        assert start == 0
        assert stop in (0, None)
        with self._precision(inputs):
            return inputs if stop == 0 else self.model.forward_features(inputs)

    def as_maps(self, features: Tensor, images: Tensor) -> Tensor:
        if features.ndim == 3:
            rows, columns = (side // self.strides[-1] for side in images.shape[2:])
            return features[:, -rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        return features.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", "") == "NHWC" else features

    def _precision(self, images: Tensor) -> AbstractContextManager[object]:
        slow = (
            self._depthwise and images.is_cpu and torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")
        )
        return _DepthwiseInFloat32() if slow else nullcontext()

    def _levels(self) -> list[dict[str, Any]]:
        whole = [{"module": "", "num_chs": self.model.num_features, "reduction": 32}]
        return list(getattr(self.model, "feature_info", None) or whole)


class _DepthwiseInFloat32(TorchFunctionMode):
    """On a CPU, a depthwise convolution's backward pass is several times slower in bf16."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.conv2d and args[1].shape[1] == 1:
            with torch.autocast("cpu", enabled=False):
                return func(args[0].float(), *args[1:], **kwargs or {})
        return func(*args, **kwargs or {})


class Attention(nn.Module):
    """timm's plain attention, in a form that is twice as fast in bf16 on a CPU as torch's fused kernel."""

    def __init__(self, theirs: Any) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads, self.scale = theirs.qkv, theirs.proj, theirs.num_heads, theirs.scale

    @staticmethod
    def can_replace(theirs: Any) -> bool:
        from timm.layers import Attention

        return type(theirs) is Attention and all(
            name in ("qkv", "proj") or isinstance(layer, nn.Identity | nn.Dropout)
            for name, layer in theirs.named_children()
        )

    def forward(self, tokens: Tensor, **masks: object) -> Tensor:
        """(N, T, C) to (N, T, C). timm's blocks pass `masks`, which are empty for images."""
        qkv = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(0, 2, 3, 1, 4)
        if qkv.is_cpu and qkv.dtype == torch.bfloat16:  # An image at a time, so that it stays in the cache.
            mixed = torch.stack([(q * self.scale @ k.mT).softmax(-1) @ v for q, k, v in qkv])
        else:
            queries, keys, values = qkv.unbind(1)
            mixed = F.scaled_dot_product_attention(queries, keys, values, scale=self.scale)
        return self.proj(mixed.transpose(1, 2).flatten(2))


class ViTBackbone(TimmBackbone):
    """timm's plain vision transformer, at any size. Stage 0 embeds the patches, and stage i is block i.

    Pixels past the last whole patch are not seen. Only the last stage's maps have had the final norm.
    """

    splittable = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.fixed_size = None
        self.size_multiple, self.prefix_tokens = self.strides[0], model.num_prefix_tokens
        for block in model.blocks:
            if Attention.can_replace(getattr(block, "attn", None)):
                block.attn = Attention(block.attn)

    def forward(self, images: Tensor, depth: int | None = None) -> list[Tensor]:
        maps, tokens = [], images
        for stage in range(len(self.widths))[:depth]:
            tokens = self.run_stages(tokens, stage, stage + 1)
            maps.append(tokens)
        if len(maps) == len(self.widths):
            maps[-1] = self.model.norm(tokens)
        return [self.as_maps(tokens, images) for tokens in maps]

    def run_stages(self, inputs: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        for stage in range(len(self.widths))[start:stop]:
            inputs = self.model.blocks[stage - 1](inputs) if stage else self._tokens(inputs)
        return inputs

    def _tokens(self, images: Tensor) -> Tensor:
        """As timm's, but positions are resampled without antialiasing, which not every engine has."""
        model, patches = self.model, self.model.patch_embed.proj(images)
        grid = model.patch_embed.grid_size
        placed = 0 if model.no_embed_class else model.num_prefix_tokens
        positions = model.pos_embed[:, placed:].unflatten(1, grid).permute(0, 3, 1, 2)
        positions = F.interpolate(positions, patches.shape[2:], mode="bicubic").flatten(2).mT
        tokens = model.patch_embed.norm(patches.flatten(2).mT) + positions
        if prefixes := [token for token in (model.cls_token, model.reg_token) if token is not None]:
            prefix = torch.cat(prefixes, 1) + (model.pos_embed[:, :placed] if placed else 0)
            tokens = torch.cat((prefix.expand(tokens.shape[0], -1, -1), tokens), 1)
        return model.norm_pre(tokens)

    def _levels(self) -> list[dict[str, Any]]:
        blocks = super()._levels()
        return [blocks[0] | {"module": "norm_pre"}, *blocks]


class TimmClassifier(Classifier):
    """Pools as the timm network does. With `patch_mean`, the mean of a transformer's patches is appended."""

    backbone: TimmBackbone

    def __init__(self, backbone: TimmBackbone, classes: int, *, patch_mean: bool) -> None:
        model = backbone.model
        width = getattr(model, "head_hidden_size", model.num_features) + patch_mean * model.num_features
        super().__init__(backbone, nn.Identity(), width, classes)
        self.patch_mean = patch_mean

    def embed_with_evidence(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if not isinstance(self.backbone, ViTBackbone):
            return super().embed_with_evidence(images)
        # A norm ignores its input's scale, so the evidence is read after one. A class token alone last sees
        # the patches through the final block's attention.
        model, seen = self.backbone.model, []
        norm = model.norm if self.patch_mean else model.blocks[-1].norm1
        with norm.register_forward_hook(lambda _, __, output: seen.append(output.requires_grad_())):
            embeddings = self.embed(images)
        return seen[0], embeddings

    def pool(self, features: Tensor) -> Tensor:
        model = self.backbone.model
        if isinstance(self.backbone, ViTBackbone):
            features = model.norm(features)
        pooled = model.forward_head(features, pre_logits=True)
        if self.patch_mean:
            return torch.cat((pooled, features[:, model.num_prefix_tokens :].mean(1)), 1)
        return pooled


@dataclass(frozen=True)
class Timm:
    name: str
    """timm's own, without a tag."""
    patch_mean: bool = False
    """DINOv2's linear evaluation reads the mean of the patch tokens beside the class token."""

    def backbone(self, *, dilated: bool = False) -> Backbone:
        """For a detector. `dilated` keeps the last stage at a stride of 16, which a transformer is within."""
        backbone = self._wrapped()
        if backbone.fixed_size or not hasattr(backbone.model, "prune_intermediate_layers"):
            raise GridsightError(
                f"timm/{self.name}: cannot carry a detector, which needs feature maps at any image size; "
                "choose a convolutional network or a plain vision transformer"
            )
        if dilated and backbone.strides[-1] > 16:
            try:
                backbone = self._wrapped(output_stride=16)
            except (TypeError, AssertionError) as error:
                raise GridsightError(
                    f"timm/{self.name}: cannot be dilated; add --set detector.neck=pyramid"
                ) from error
        backbone.model.prune_intermediate_layers()  # Drops the head, which no gradient would reach.
        return backbone

    def classifier(self, classes: int) -> Classifier:
        return TimmClassifier(self._wrapped(), classes, patch_mean=self.patch_mean)

    def _wrapped(self, **options: int) -> TimmBackbone:
        import timm
        from timm.layers import PatchEmbed
        from timm.models import VisionTransformer

        # Only names in timm's own registry: it would fetch and obey a configuration for some others.
        if self.name not in (known := timm.list_models()):
            raise GridsightError(
                f"timm/{self.name}: timm {timm.__version__} has no such model.{suggestion(self.name, known)} "
                "`timm.list_models()` lists all; a newer timm may have more."
            )
        model = timm.create_model(self.name, num_classes=0, **options)
        plain = type(model) is VisionTransformer and type(model.patch_embed) is PatchEmbed
        return (ViTBackbone if plain and model.pos_embed is not None else TimmBackbone)(model)


def _layers_around(module: nn.Module, ends: list[str], prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """`module`'s layers in order, opened only as far as it takes to reach each of `ends`."""
    for name, layer in module.named_children():
        if any(end.startswith(f"{prefix}{name}.") for end in ends):
            yield from _layers_around(layer, ends, f"{prefix}{name}.")
        else:
            yield prefix + name, layer
