"""The standard value types that cross the boundary as text: dates and times, Decimal and UUID.

Their modules are imported only when one is met, since most conversations meet none.
"""

from __future__ import annotations

from typing import Any

_MODULES = {
    **dict.fromkeys(("datetime", "date", "time", "timedelta"), "datetime"),
    "Decimal": "decimal",
    "UUID": "uuid",
}
# Of a text, and of a Decimal's exponent: 1e999999999 is short, and would hang the first `int()` that meets it.
_LIMIT = 4096


def name_of(cls: type) -> str:
    """Which of these types a class is or extends, or nothing."""
    return next((base.__name__ for base in cls.__mro__ if _MODULES.get(base.__name__) == base.__module__), "")


def to_text(name: str, value: Any) -> str:
    if name == "timedelta":
        return f"{value.days} {value.seconds} {value.microseconds}"
    if _MODULES[name] != "datetime":
        return str(value)
    zone = getattr(getattr(value, "tzinfo", None), "key", None)
    return f"{value.isoformat()}[{zone}]" if zone and name == "datetime" else str(value.isoformat())


def from_text(name: str, text: str) -> Any:
    """Raises ValueError."""
    if name not in _MODULES or len(text) > _LIMIT:
        raise ValueError(f"that is no {name[:20]}")
    cls = getattr(__import__(_MODULES[name]), name)
    try:
        if name == "timedelta":
            return cls(*map(int, text.split(" ", 2)))
        if name == "datetime" and text.endswith("]"):
            from zoneinfo import ZoneInfo

            moment, _, zone = text[:-1].partition("[")
            return cls.fromisoformat(moment).astimezone(ZoneInfo(zone))
        value = cls.fromisoformat(text) if _MODULES[name] == "datetime" else cls(text)
    except (ArithmeticError, LookupError, OSError, ValueError):
        raise ValueError(f"{text[:100]!r} is no {name}") from None
    if name == "Decimal" and abs(value.adjusted()) > _LIMIT:
        raise ValueError(f"a Decimal's exponent is at most {_LIMIT} here")
    return value


def encode(name: str, value: Any) -> bytes:
    return f"{name} {to_text(name, value)}".encode()


def decode(data: bytes) -> Any:
    name, _, text = data.decode().partition(" ")
    return from_text(name, text)
