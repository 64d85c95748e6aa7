"""The checker: a function from source and facts to a verdict, with no I/O."""

from tacit.checker.verdict import Facts, Verdict, World

__all__ = ["Facts", "Verdict", "World", "check"]


def check(source: str, world: World, facts: Facts) -> Verdict:
    raise NotImplementedError
