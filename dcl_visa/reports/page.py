"""One self-contained HTML page. Templates escape every value, so a user's text stays text."""

import base64
import dataclasses
import functools
import hashlib
import html
import os
from collections.abc import Iterable
from typing import Any

import jinja2

from dcl_visa.errors import InputError
from dcl_visa.io import files

_GENERATOR = '<meta name="generator" content="dcl-visa">'


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A self-contained HTML page. As a cell's last value, it shows in a notebook.

    Attributes:
        html: The page's text.
        result: The command's JSON document. A page that was read from a file has none.
    """

    html: str
    result: Any = None

    @classmethod
    def read(cls, path: files.PathLike) -> "Report":
        """Reads a page, so that a notebook can show it.

        Args:
            path: A file that `--report` or `save` wrote.

        Returns:
            The page, with no `result`.
        """
        if _GENERATOR not in (text := files.read_text(os.path.expanduser(path)))[:200]:
            raise InputError(f"{path} is no report of dcl-visa. Give a file that --report wrote.")
        return cls(text)

    def save(self, path: files.PathLike) -> None:
        """Writes the page.

        Args:
            path: A new file, or an earlier report. Any other file is refused, and left as it is.
        """
        check_report(path := os.path.expanduser(path), ())
        files.write_bytes(path, self.html.encode())

    def __repr__(self) -> str:
        return f"<Report of {len(self.html) // 1000} KB>"

    def _repr_html_(self) -> str:
        """The frame keeps the page's styles and script apart from the notebook's."""
        style = "width: 100%; height: 800px; border: 1px solid #8884"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def check_report(path: files.PathLike | None, others: Iterable[files.PathLike | None]) -> None:
    """Refuses, before the long work, a path that cannot be written or is among the command's `others` files."""
    if path is not None:
        files.check_target(path, others, _GENERATOR.encode())


def render(package: str, template: str, result: Any, **values: Any) -> Report:
    """Fills a template.

    Args:
        package: The package whose `templates` folder holds it. It may extend this package's base.html.
        template: The template's file name.
        result: The command's JSON document, which the template sees as `result`.
        **values: The template's other variables.

    Returns:
        The page.
    """
    text = _environment(package).get_template(template).render(result=result, **values)
    return Report(text.encode(errors="replace").decode(), result)  # A file's name need not be UTF-8.


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    script = environment.get_template("page.js").render()
    environment.globals["script_hash"] = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.filters["percent"] = lambda share, digits=0: f"{100 * share:.{digits}f}%"
    return environment
