import logging


def keep_logging(monkeypatch):
    """`main` sends the harness's warnings to stderr for good, and later tests want them in `caplog`."""
    logger = logging.getLogger("tacit")
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    monkeypatch.setattr(logger, "propagate", logger.propagate)
