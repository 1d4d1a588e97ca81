"""Pretrained backbones, from timm."""

from typing import Any

import timm

from pylonwatch_train.errors import InputError


def create_backbone(name: str, pretrained: bool, **options: Any) -> Any:
    try:
        return timm.create_model(name, pretrained, **options)
    except OSError as error:
        raise InputError(f"cannot download the backbone timm/{name}: {error}") from error
