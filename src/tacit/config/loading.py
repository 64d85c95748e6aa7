"""Reads a configuration."""

from __future__ import annotations

import json
import os

import msgspec

from tacit.config.model import Config


def load(path: str | os.PathLike[str]) -> Config:
    with open(path, encoding="utf-8-sig") as file:
        return msgspec.structs.replace(from_dict(json.load(file)), source=os.path.abspath(path))


def from_dict(settings: dict[str, object]) -> Config:
    return msgspec.convert(settings, Config)
