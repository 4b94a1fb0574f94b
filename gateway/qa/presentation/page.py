"""One HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Iterable
from datetime import date
from pathlib import Path

from jinja2 import Environment, PackageLoader

from gateway import PRODUCT_NAME, __version__
from gateway.qa.presentation.document import Section
from gateway.reports.wording import DISCLAIMER, SCALE


def save_page(path: Path, title: str, sections: Iterable[Section]) -> None:
    templates = Environment(loader=PackageLoader("gateway.qa.presentation", "."), autoescape=True)
    templates.filters["base64"] = lambda data: b64encode(data).decode()
    footer = f"{DISCLAIMER} {SCALE} {PRODUCT_NAME} {__version__}, {date.today()}."
    page = templates.get_template("page.html").render(title=title, sections=sections, footer=footer)
    path.write_text(page, encoding="utf-8")
