"""How every page is filled in: users' text is escaped, and a missing value is an error."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


def environment_beside(module_file: str) -> "jinja2.Environment":
    """For the templates in the folder `assets` beside a module."""
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(module_file).with_name("assets")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # it takes longer than it saves on a page that is rendered once
    )
