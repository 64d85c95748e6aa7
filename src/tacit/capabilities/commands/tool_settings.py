"""The user's settings for package managers, less anything that could be a secret, and their download caches.

Only what is known to be harmless is kept. A registry that needs a token gets it from the proxy, by `credentials`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tacit.capabilities.commands.home import HOME, Cache
from tacit.capabilities.commands.paths import read_settings
from tacit.capabilities.commands.toolchain import SYSTEM, passes_through
from tacit.workspace.trails import follow, inside

_FOLDER = "/run/tacit/settings"
_URL = re.compile(r"(?P<scheme>[\w+]+://)(?:[^/\s]*@)?(?P<host>[^/\s?#@]*)(?P<path>[^\s?#,|]*)(?:[?#][^\s,|]*)?")
# Some registries put the token in the path.
_TOKEN = re.compile(r"(?=[\w=-]*\d)(?=[\w=-]*[A-Za-z])(?:\w{16}|[\w=-]{32})|\$\{")
_NPM_KEY = re.compile(
    r"(@[\w.-]+:)?registry|nodedir|node-linker|save-prefix|(public-)?hoist-pattern\[\]|install-strategy"
)
_NPM_SWITCH = re.compile(r"[a-z][a-z-]*")
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "trusted-host", "no-index", "timeout", "require-virtualenv")
_VARIABLES = """
    NPM_CONFIG_REGISTRY npm_config_registry YARN_REGISTRY YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_TRUSTED_HOST PIP_NO_INDEX PIP_DEFAULT_TIMEOUT
    UV_INDEX_URL UV_EXTRA_INDEX_URL UV_DEFAULT_INDEX UV_INDEX UV_FIND_LINKS UV_NATIVE_TLS
    GOPROXY GOSUMDB GONOSUMDB GONOPROXY GOPRIVATE GOTOOLCHAIN RUSTUP_TOOLCHAIN
"""
_MAVEN_PARTS = """
    settings offline mirrors mirror id name url mirrorOf blocked profiles profile activation activeByDefault enabled
    repositories repository pluginRepositories pluginRepository releases snapshots layout activeProfiles activeProfile
"""


class ToolSettings:
    """For a command that may run `programs`. No setting is read from `untrusted`, where agent code can write."""

    def __init__(self, programs: Collection[str], untrusted: Collection[str]) -> None:
        self._untrusted, self._home = untrusted, os.path.expanduser("~")
        self._config = os.environ.get("XDG_CONFIG_HOME") or f"{self._home}/.config"
        self.env = {name: url for name in _VARIABLES.split() if (url := without_secrets(os.environ.get(name, "")))}
        self.env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "npm_config_update_notifier": "false"}
        self.env["UV_LINK_MODE"] = "copy"  # a cache and the project are two mounts
        self.files: dict[str, bytes] = {}
        self.shown: list[str] = []  # folders that the settings name, such as one of wheels
        self.caches: list[Cache] = []
        self._maven: str | None = None
        tools: dict[str, Callable[[], None]] = {
            **dict.fromkeys(("npm", "npx", "pnpx"), self._npm),
            "yarn": self._yarn,
            **dict.fromkeys(("pip", "pip3", "python", "python3", "tox", "nox"), self._pip),
            "pnpm": self._pnpm,
            **dict.fromkeys(("uv", "uvx"), self._uv),
            "cargo": self._cargo,
            "go": self._go,
            **dict.fromkeys(("mvn", "mvnw"), self._mvn),
            **dict.fromkeys(("gradle", "gradlew"), self._gradle),
        }
        names = (re.sub(r"\.\d+$", "", os.path.basename(program)) for program in programs)
        for add in dict.fromkeys(tools[name] for name in names if name in tools):
            add()
        for name in ("PIP_FIND_LINKS", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_FIND_LINKS", "GOPROXY"):
            self.shown += _folders_in(self.env.get(name, ""))

    def maven_settings(self, proxy_port: int | None) -> bytes | None:
        """Maven takes its proxy from this file alone."""
        if self._maven is None:
            return None
        from xml.etree import ElementTree

        settings = ElementTree.Element("settings")
        with suppress(ElementTree.ParseError):
            settings = _harmless_xml(ElementTree.fromstring(self._maven))
        proxies = ElementTree.SubElement(settings, "proxies")
        for scheme in ("http", "https") if proxy_port else ():
            proxy = ElementTree.SubElement(proxies, "proxy")
            for name, text in {"id": scheme, "protocol": scheme, "host": "127.0.0.1", "port": str(proxy_port)}.items():
                ElementTree.SubElement(proxy, name).text = text
        return bytes(ElementTree.tostring(settings))

    def _npm(self) -> None:
        users = os.environ.get("NPM_CONFIG_USERCONFIG") or f"{self._home}/.npmrc"
        self.files[path := f"{_FOLDER}/npmrc"] = npm_settings(self._read(users)).encode()
        self.env["npm_config_globalconfig"] = path
        for place in (".npm/_cacache", ".cache/node/corepack", ".cache/ms-playwright", ".cache/yarn"):
            self._cache(f"{self._home}/{place}", place)

    def _pnpm(self) -> None:
        self._npm()
        # node_modules records the store's path, and pnpm refuses to go on with another.
        data = os.environ.get("XDG_DATA_HOME") or f"{self._home}/.local/share"
        users, place = f"{os.environ.get('PNPM_HOME') or f'{data}/pnpm'}/store", ".local/share/pnpm/store"
        self.env["npm_config_store_dir"] = self.env["pnpm_config_store_dir"] = users
        self._cache_in_place(users, place)

    def _yarn(self) -> None:
        self._npm()
        self.env["XDG_CACHE_HOME"] = f"{HOME}/.cache"  # as root, Yarn 1 would look in /usr/local
        users = self.env["YARN_GLOBAL_FOLDER"] = f"{self._home}/.yarn/berry"  # which .pnp.cjs records
        self._cache_in_place(users, ".yarn/berry")

    def _pip(self) -> None:
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        users = (f"{self._home}/.pip/pip.conf", f"{self._config}/pip/pip.conf", os.environ.get("PIP_CONFIG_FILE", ""))
        for path in ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", *users):
            with suppress(configparser.Error):
                parser.read_string(self._read(path))
        sections = (parser[name].items() for name in ("global", "install") if parser.has_section(name))
        settings = {key.replace("_", "-"): " ".join(value.split()) for items in sections for key, value in items}
        kept = {key: value for key in _PIP_KEYS if (value := without_secrets(settings.get(key, "")))}
        self.shown += _folders_in(" ".join(kept.values()))
        if kept:
            lines = "".join(f"{key} = {value}\n" for key, value in kept.items())
            self.files[path := f"{_FOLDER}/pip.conf"] = f"[global]\n{lines}".encode()
            self.env["PIP_CONFIG_FILE"] = path

    def _uv(self) -> None:
        settings = self._toml(f"{self._config}/uv/uv.toml")
        indexes = [each for each in settings.get("index", ()) if isinstance(each, dict)]
        default = next((each.get("url") for each in indexes if each.get("default")), settings.get("index-url"))
        others = " ".join(str(each.get("url", "")) for each in indexes if not each.get("default"))
        for name, value in (("UV_DEFAULT_INDEX", default), ("UV_INDEX", others)):
            if kept := without_secrets(str(value or "")):
                self.env.setdefault(name, kept)

    def _cargo(self) -> None:
        users = os.environ.get("CARGO_HOME") or f"{self._home}/.cargo"
        settings = self._toml(f"{users}/config.toml") or self._toml(f"{users}/config")
        if lines := "".join(_cargo_lines(settings)):
            self.files["/.cargo/config.toml"] = lines.encode()  # cargo reads one in each folder above its own
            self.shown += re.findall(r'\.(?:directory|local-registry) = "(/[^"]*)"', lines)
        self._cache(f"{users}/registry", ".cargo/registry")

    def _go(self) -> None:
        lines = (line.partition("=") for line in self._read(f"{self._config}/go/env").splitlines())
        settings = {name: value for name, _, value in lines} | os.environ
        for name in _VARIABLES.split():
            if name.startswith("GO") and (value := without_secrets(settings.get(name, ""))):
                self.env[name] = value
        workspace = settings.get("GOPATH", "").partition(":")[0] or f"{self._home}/go"
        # The rest of the module cache has clones, whose settings can hold a token.
        self._cache(
            f"{settings.get('GOMODCACHE') or f'{workspace}/pkg/mod'}/cache/download", "go/pkg/mod/cache/download"
        )

    def _mvn(self) -> None:
        self._maven = self._read(f"{self._home}/.m2/settings.xml")
        self._cache(f"{self._home}/.m2/repository", ".m2/repository")

    def _gradle(self) -> None:
        users = f"{os.environ.get('GRADLE_USER_HOME') or f'{self._home}/.gradle'}/caches"
        if os.path.isdir(f"{users}/modules-2"):
            self.shown.append(f"{users}/modules-2")
            self.env["GRADLE_RO_DEP_CACHE"] = users

    def _cache(self, users: str, place: str, path: str | None = None) -> None:
        if os.path.isdir(users) and self._is_trusted(users):
            self.caches.append(Cache(os.path.realpath(users), place, path))

    def _cache_in_place(self, users: str, place: str) -> None:
        if os.path.isdir(users):
            self._cache(users, place, users)
        elif self._is_trusted(users) and not inside(users, SYSTEM):
            self.caches.append(Cache(None, place, users))

    def _toml(self, path: str) -> dict[str, Any]:
        if not (text := self._read(path)):
            return {}
        import tomllib

        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            return {}

    def _read(self, path: str) -> str:
        return read_settings(os.path.realpath(path)) if os.path.isfile(path) and self._is_trusted(path) else ""

    def _is_trusted(self, path: str) -> bool:
        return "/" not in self._untrusted and not passes_through(follow(os.path.abspath(path)), self._untrusted)


def without_secrets(value: str) -> str:
    """With no user, password or query in its URLs. Empty if one of their paths looks like a token."""
    if "${" in value or any(_TOKEN.search(url["path"]) for url in _URL.finditer(value) if url["host"]):
        return ""
    kept = _URL.sub(r"\g<scheme>\g<host>\g<path>", value)
    return "" if "://" in kept and "@" in kept else kept  # a password with a slash in it


def npm_settings(text: str) -> str:
    """The registries and the switches of an .npmrc."""
    kept = []
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition("="))
        value = re.split(r"\s[;#]", value)[0].strip("\"' ")
        is_switch = _NPM_SWITCH.fullmatch(key) and value in ("true", "false")
        if (is_switch or _NPM_KEY.fullmatch(key)) and (value := without_secrets(value)):
            kept.append(f"{key}={value}\n")
    return "".join(kept)


def _folders_in(value: str) -> list[str]:
    paths = [path for word in re.split(r"[\s,|]+", value) if (path := word.removeprefix("file://")).startswith("/")]
    # The pages of an index of Python packages link to a folder beside it.
    indexes = (path.rstrip("/").removesuffix("/simple") for path in paths if path.rstrip("/").endswith("/simple"))
    return paths + [f"{index}/{name}" for index in indexes for name in ("files", "packages")]


def _cargo_lines(settings: Mapping[str, Any]) -> Iterator[str]:
    import json

    wanted: dict[str, Sequence[str]] = {
        "source": ("replace-with", "registry", "directory", "local-registry"),
        "registries": ("index", "protocol"),
    }
    for table, keys in wanted.items():
        for name, entry in settings.get(table, {}).items():
            for key in keys if isinstance(entry, dict) else ():
                if isinstance(entry.get(key), str) and (value := without_secrets(entry[key])):
                    yield f"{table}.{json.dumps(name)}.{key} = {json.dumps(value)}\n"
    if settings.get("net", {}).get("offline") is True:
        yield "net.offline = true\n"


def _harmless_xml(element: Any) -> Any:
    kept = element.makeelement(element.tag.rpartition("}")[2], {})
    kept.text = without_secrets((element.text or "").strip())
    kept.extend(_harmless_xml(child) for child in element if child.tag.rpartition("}")[2] in _MAVEN_PARTS.split())
    return kept
