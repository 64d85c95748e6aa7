"""The projects of benchmarks/day.py: where each comes from, and how it is installed, built, tested and served."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

STATIC_SERVER = "python3 -u -m http.server PORT -b 127.0.0.1"
NODE_SERVER = (
    "node -e \"require('http').createServer((_, reply) => reply.end(JSON.stringify(require('./')(['-x']))))"
    ".listen(PORT, '127.0.0.1', () => console.log('Serving'))\""
)
MAVEN = "mvn -q -o -Dmaven.repo.local=/usr/share/maven-repo"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>day</groupId><artifactId>json</artifactId><version>1</version>
<properties><maven.compiler.release>11</maven.compiler.release>
<project.build.sourceEncoding>UTF-8</project.build.sourceEncoding></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies><build><plugins>{}</plugins></build></project>
"""


class Project(NamedTuple):
    download: Callable[[Path], Path]
    source: str  # the file to edit
    comment: str
    install: str | None  # None: Debian has installed what it needs
    build: str
    test: str
    serve: str = STATIC_SERVER


def shell(line, folder):
    subprocess.run(["sh", "-ec", line], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def unpacked(folder, marker):
    return next(folder.glob(f"*/{marker}")).parent


def from_pypi(folder):
    pip = f"{sys.executable} -m venv tools; tools/bin/pip download -q --no-deps --no-binary click click==8.1.8"
    shell(f"{pip}; tar xf click-*.tar.gz", folder)
    return unpacked(folder, "pyproject.toml")


def from_npm(folder):
    shell("npm pack --silent minimist@1.2.8; tar xf *.tgz; mv package minimist-1.2.8", folder)
    return unpacked(folder, "package.json")


def from_debian(package, folder):
    """With the machine's own mirror, and lists of our own, so that it needs no root."""
    lists = folder.parent / "apt"
    apt = f"apt-get -qq -o Dir::Etc::SourceList={lists}.list -o Dir::Etc::SourceParts={lists}/none"
    apt += f" -o Dir::State::Lists={lists} -o Dir::Cache={lists} -o APT::Sandbox::User=$(id -un)"
    if not lists.exists():
        (lists / "partial").mkdir(parents=True)
        mirror = "apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' | head -1"
        shell(f"{mirror} > {lists}.list; {apt} update", folder)
    shell(f"{apt} source {package}; rm -r */debian; rm -rf */.pc", folder)
    return next(each for each in folder.iterdir() if each.is_dir())


def rust_from_debian(folder):
    """A crate's -dev package is its source."""
    shell("apt-get -qq download librust-aho-corasick-dev 2>&1; dpkg -x *.deb deb; mv deb/usr/share/cargo/*/* .", folder)
    source = unpacked(folder, "Cargo.toml")
    (source / ".cargo").mkdir(exist_ok=True)
    replaced = '[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "/usr/share/cargo/registry"\n'
    (source / ".cargo/config.toml").write_text(replaced)
    return source


def java_from_debian(folder):
    """Its own pom names plugins that Debian does not build."""
    source, plugins = from_debian("json-simple", folder), ""
    for name in ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin"):
        version = max(Path("/usr/share/maven-repo/org/apache/maven/plugins", name).glob("[0-9]*")).name
        plugins += f"<plugin><artifactId>{name}</artifactId><version>{version}</version></plugin>"
    (source / "pom.xml").write_text(POM.format(plugins))
    return source


GO = "GO111MODULE=off GOPATH=/usr/share/gocode go"
PROJECTS = {
    "python": Project(
        from_pypi,
        "src/click/core.py",
        "#",
        "python3 -m venv .venv && .venv/bin/pip install -q -e . 'pytest<8.4'",
        ".venv/bin/python -m compileall -q src",
        ".venv/bin/python -m pytest -q",
    ),
    "node": Project(
        from_npm,
        "index.js",
        "//",
        "npm install --no-audit --no-fund",
        "npx eslint index.js",
        "npx tape 'test/**/*.js'",
        NODE_SERVER,
    ),
    "c": Project(
        lambda folder: from_debian("cjson", folder),
        "cJSON.c",
        "//",
        None,
        "cmake -S . -B build -DENABLE_CUSTOM_COMPILER_FLAGS=Off && cmake --build build",
        "ctest --test-dir build",
    ),
    "go": Project(
        lambda folder: from_debian("golang-github-spf13-cast", folder),
        "cast.go",
        "//",
        None,
        f"{GO} build .",
        f"{GO} test .",
    ),
    "rust": Project(rust_from_debian, "src/lib.rs", "//", None, "cargo build -q", "cargo test -q --lib"),
    "java": Project(
        java_from_debian,
        "src/main/java/org/json/simple/Jsoner.java",
        "//",
        None,
        f"{MAVEN} compile",
        f"{MAVEN} test",
    ),
}
