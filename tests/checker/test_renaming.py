"""No verdict comes from how a variable is spelled. The pages' snippets get the same ones under other names."""

import ast
import builtins
import io
import itertools
import random
import re
import tokenize
from pathlib import Path

import pytest

from tacit.checker.python.scopes import SnippetScopes
from tacit.contracts.declare import Catalog
from tests.checker.pages import diagnostics, sections

TESTS = Path(__file__).parent.parent
# Words that mean something to the checker, or once did.
LOADED = """
    cached shuffle heappush insort setattr delattr getattr methodcaller isinstance hasattr callable type self len list
    sorted Counter min all ClassVar InitVar KW_ONLY BaseException Exception PermissionError TypeError TYPE_CHECKING
    Where open input inside append pop read_text request_github declassify is_tainted super property print map
""".split()  # noqa: SIM905
PRELOADED = {*vars(builtins), *Catalog().api.names()}


def variables(tree):
    """Those that mean nothing but a place for a value: they are no attribute, keyword, import or part of a text."""
    scopes = list(SnippetScopes(tree).module.with_inner_scopes())
    fixed = {name for scope in scopes for name, path in scope.bound.items() if path or scope.is_class}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute | ast.keyword):
            fixed.add(getattr(node, "attr", None) or node.arg)
        elif isinstance(node, ast.JoinedStr | ast.alias | ast.ImportFrom | ast.MatchClass) or isinstance(
            getattr(node, "value", None), str
        ):
            fixed.update(re.findall(r"\w+", ast.unparse(node)))
    return sorted({name for scope in scopes for name in scope.bound if "__" not in name} - fixed - PRELOADED)


def renamed(snippets, choose):
    whole = "\n".join(snippets)
    free = [word for word in LOADED if not re.search(rf"\b{word}\b", whole)]
    try:
        names = variables(ast.parse(whole))
    except SyntaxError:
        return snippets
    choose.shuffle(names)
    spare = (f"cached_{number}" for number in itertools.count())
    new = dict(zip(names, itertools.chain(choose.sample(free, len(free)), spare), strict=False))

    def rename(code):
        tokens = list(tokenize.generate_tokens(io.StringIO(code).readline))
        lines = code.split("\n")
        for token in reversed(tokens):
            if token.type == tokenize.NAME and token.string in new:
                (row, start), (_, end) = token.start, token.end
                lines[row - 1] = lines[row - 1][:start] + new[token.string] + lines[row - 1][end:]
        return "\n".join(lines)

    return [rename(code) for code in snippets]


def verdicts(config, snippets):
    return [sorted((each.line, each.code) for each in found) for found in diagnostics(config, snippets)]


def differences(page, every, seed):
    first, *rest = found = sections(page)
    prelude, chosen = (first.snippets, rest) if page.parent.name == "pages" else ([], found)
    for section in chosen[seed % every :: every]:
        snippets = [code for _, code in (*prelude, *section.snippets)]
        before = verdicts(section.config, snippets)
        # A name that a rejected snippet did not bind would become a built-in's.
        kept = [
            code for code, verdict in zip(snippets, before, strict=True) if "unknown-name" not in dict(verdict).values()
        ]
        before = before if kept == snippets else verdicts(section.config, kept)
        other = renamed(kept, random.Random(seed))
        if (after := verdicts(section.config, other)) != before:
            yield "\n".join([f"{section.title}: {before} became {after}", *other[len(prelude) :]])


@pytest.mark.parametrize(("folder", "every"), [("checker/language", 2), ("proofs/pages", 12)])
def test_the_pages_get_the_same_verdicts_under_other_names(folder, every, project):
    (project / "office.py").write_text((TESTS / "proofs/office.py").read_text())
    found = [each for page in sorted((TESTS / folder).glob("*.md")) for each in differences(page, every, 0)]
    assert not found, "\n\n".join(found)


def test_the_renaming_uses_the_loaded_words():
    (code,) = renamed(["def size(box):\n    total = box.total2\n    return total"], random.Random(0))
    assert len(set(re.findall(r"\w+", code)) & set(LOADED)) == 3
    assert ".total2" in code
