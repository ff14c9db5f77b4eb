"""One offline HTML page."""

import base64
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shiftlab.reports.render import svg


def write_page(template: str, path: Path, root: str = "", **values: Any) -> None:
    """`root` leads from the page's folder to the one with `tables` and `figures`."""
    path.write_text(_environment(path.parent, root).get_template(template).render(values), encoding="utf-8")


@lru_cache(maxsize=1)
def _environment(folder: Path, root: str) -> Environment:
    """One for all of a folder's pages, as compiling the templates takes longer than filling them."""

    def embedded(image: str) -> str:
        """So that the page can travel alone."""
        return "data:image/png;base64," + base64.b64encode((folder / image).read_bytes()).decode()

    environment = Environment(
        loader=PackageLoader("shiftlab.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"embedded": embedded, "root": root, "svg": svg}
    return environment
