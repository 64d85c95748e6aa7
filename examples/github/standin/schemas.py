"""Makes full replies out of the fields that matter, and holds them to githubkit's models of GitHub's API."""

import datetime
import functools
import types
import typing

from githubkit.utils import Unset
from githubkit_schemas.latest import models
from pydantic import BaseModel

MOMENT = "2026-01-02T03:04:05Z"
_FILLERS = {str: "x", int: 1, float: 1.0, bool: False, datetime.datetime: MOMENT, list: [], dict: {}}


def complete(model_name, fields):
    """`fields`, with fillers for what else the model requires. Raises if GitHub could not have sent it."""
    model = getattr(models, model_name)
    filled = _fill(model, fields)
    model.model_validate(filled)
    return filled


def check(model_name, body):
    """Raises unless a request's body is one that GitHub documents."""
    model = getattr(models, model_name)
    _require_known(model, body)
    model.model_validate(body)


def _fill(model, given):
    _require_known(model, given)
    fields = _fields(model)
    return _fillers(model) | {name: _nested(fields[name].annotation, value) for name, value in given.items()}


def _require_known(model, given):
    if unknown := given.keys() - _fields(model).keys():
        raise ValueError(f"{model.__name__} has no {sorted(unknown)}")


@functools.cache
def _fields(model):
    return {field.alias or name: field for name, field in model.model_fields.items()}


@functools.cache
def _fillers(model):
    return {name: _filler(field.annotation) for name, field in _fields(model).items() if field.is_required()}


def _filler(annotation):
    options = _options(annotation)
    if type(None) in options:
        return None
    if _is_model(options[0]):
        return _fillers(options[0])
    origin = typing.get_origin(options[0]) or options[0]
    return typing.get_args(options[0])[0] if origin is typing.Literal else _FILLERS[origin]


def _nested(annotation, value):
    if isinstance(value, dict):
        return _fill(next(filter(_is_model, _options(annotation))), value)
    if isinstance(value, list):
        (item,) = next(typing.get_args(each) for each in _options(annotation) if typing.get_origin(each) is list)
        return [_nested(item, each) for each in value]
    return value


@functools.cache
def _options(annotation):
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return tuple(option for arg in args for option in _options(arg))
    if origin is typing.Annotated:
        return _options(args[0])
    return () if origin is typing.Literal and isinstance(args[0], Unset) else (annotation,)


def _is_model(annotation):
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)
