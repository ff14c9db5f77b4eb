"""One offline HTML page."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def write_page(template: str, path: Path, **values: Any) -> None:
    """Images are embedded, so that the page can travel alone."""

    def embedded(image: str) -> str:
        return "data:image/png;base64," + base64.b64encode((path.parent / image).read_bytes()).decode()

    environment = Environment(
        loader=PackageLoader("shiftlab.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["embedded"] = embedded
    path.write_text(environment.get_template(template).render(values), encoding="utf-8")
