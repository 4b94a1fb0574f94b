"""The log: one line for each event on standard error, with no patient's name, id or birth date."""

import logging


def printable(text: str) -> str:
    """With control characters escaped, so that no peer's text can pass for a line of ours."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def start_logging(process: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(f"%(asctime)s %(levelname)s {process}: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("gateway").setLevel(logging.INFO)
