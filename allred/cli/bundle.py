"""`allred bundle`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def bundle(
    image: Annotated[Path, Argument(metavar="IMAGE.tar", help="The container, from `docker save`.")],
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the zip.")] = Path("dist"),
    descriptor: Annotated[Path, Option(metavar="FILE", help="The task.")] = Path("descriptor.yml"),
    core_5: Annotated[bool, Option("--core-5", help="For Cytomine core 5.1 or 5.2.")] = False,
) -> None:
    """Make the zip that Cytomine's App Engine installs."""
    from allred.app_engine.archive import write_bundle

    print(write_bundle(descriptor, image, out, core_5))
