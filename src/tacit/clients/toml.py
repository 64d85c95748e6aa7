"""Edits TOML in place, as `jsonc.Document` does JSON."""

from __future__ import annotations

from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from tacit.clients.jsonc import MISSING, Keys, SettingsError


class TomlDocument:
    def __init__(self, name: str, text: str) -> None:
        self.name, self._original, self._is_edited = name, text, False
        try:
            self._root = tomlkit.parse(text.removeprefix("\ufeff").replace("\r\n", "\n"))
        except TOMLKitError as error:
            raise SettingsError(f"{name}: {error}") from None

    @property
    def text(self) -> str:
        if not self._is_edited:
            return self._original
        text = self._root.as_string().replace("\n", "\r\n" if "\r\n" in self._original else "\n")
        return "\ufeff" + text if self._original.startswith("\ufeff") else text

    def get(self, keys: Keys, default: Any = MISSING) -> Any:
        value: Any = self._root.unwrap()
        for key in keys:
            if not isinstance(value, dict) or key not in value:
                return default
            value = value[key]
        return value

    def expect(self, keys: Keys, kind: type[dict[str, Any]] | type[list[Any]]) -> Any:
        if keys:
            self.expect(keys[:-1], dict)
        value = self.get(keys, kind())
        if not isinstance(value, kind):
            raise SettingsError(
                f"{self.name}: {'.'.join(map(str, keys))} must be a {'table' if kind is dict else 'list'}"
            )
        return value

    def set(self, keys: Keys, value: Any) -> None:
        self.expect(keys[:-1], dict)
        if self.get(keys) == value:
            return
        table: Any = self._root
        for depth, key in enumerate(keys[:-1], 2):
            if key not in table:
                is_inline = isinstance(table, InlineTable)
                table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(is_super_table=depth < len(keys))
            table = table[key]
        if isinstance(value, dict):
            value, members = tomlkit.inline_table(), value
            value.update(members)
        table[keys[-1]], self._is_edited = value, True

    def delete(self, keys: Keys) -> None:
        table: Any = self._root
        for key in keys[:-1]:
            table = table[key]
        del table[keys[-1]]
        self._is_edited = True

    def restore(self, keys: Keys, earlier: Any) -> None:
        self.set(keys, earlier.get(keys))

    def is_empty(self, keys: Keys) -> bool:
        return not self.get(keys)
