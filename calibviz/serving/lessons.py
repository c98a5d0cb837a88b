"""Handing out the lessons."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def lessons_folder() -> Path:
    """Inside the package when it came from a wheel, and beside it in a clone."""
    packaged = _PACKAGE / "notebooks"
    return packaged if packaged.is_dir() else _PACKAGE.parent / "notebooks"


def copy_lessons(destination: Path) -> dict[Path, bool]:
    """Copy what is missing from `destination`. Returns each file, and whether it was written."""
    source = lessons_folder()
    written = {}
    for lesson in sorted(source.rglob("*")):
        relative = lesson.relative_to(source)
        if lesson.is_dir() or any(part.startswith((".", "__")) for part in relative.parts):
            continue
        target = destination / relative
        target.parent.mkdir(parents=True, exist_ok=True)
        content = lesson.read_bytes()
        try:
            with target.open("xb") as file:  # "x" cannot overwrite, even through a link
                file.write(content)
            written[target] = True
        except FileExistsError:
            written[target] = False
    if not written:
        raise ValueError("This installation holds no lessons. Install calibviz again.")
    return written
