"""A run's origin is the code and the packages that it started with. It is never recorded."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    """Each part is empty if it is not known."""

    code: str = ""
    """This is the text of the script, or of the notebook's cell."""
    commit: str = ""
    packages: tuple[str, ...] = ()
    """Each is a name and a version, with a space between them."""
