"""Plain pages for the other files and folders that the Markdown links to, as GitHub has them."""

import posixpath
import shutil
from collections.abc import Iterator
from pathlib import Path

from website.addresses import Addresses, file_address
from website.highlight import highlighted, line_html
from website.outline import Outline
from website.templating import render

LANGUAGES = {".py": "python", ".toml": "toml", ".yml": "yaml", ".js": "js", ".json": "json"}
IMAGES = (".png", ".gif", ".jpg", ".svg")
LONGEST = 200_000  # Bytes. A longer file is only offered for download.


def publish(root: Path, path: str, out: Path) -> None:
    """Put a plain copy of a file on the site."""
    (out / file_address(path)).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(root / path, out / file_address(path))


def shown_lines(file: Path) -> list[str]:
    content = file.read_bytes()
    if file.suffix in IMAGES or b"\0" in content or len(content) > LONGEST:
        return []
    lines = highlighted(content.decode(errors="replace"), LANGUAGES.get(file.suffix, "text"))
    return [line_html(line, number=number) for number, line in enumerate(lines, start=1)]


def file_pages(outline: Outline, out: Path) -> Iterator[tuple[str, str, str]]:
    """The name, title and HTML of each. The files themselves are copied to `out`."""
    linked = {path for page in outline.pages.values() for path in page.links}
    for path in sorted(linked - outline.pages.keys() - outline.scripts.keys()):
        file, name = outline.root / path, file_address(path)
        inside = sorted(each for each in file.glob("[!.]*") if each.is_file())
        paths = [posixpath.join(path, each.name) for each in inside] if file.is_dir() else [path]
        for each in paths:
            publish(outline.root, each, out)
        if file.suffix == ".ipynb":
            continue
        addresses = Addresses(outline, name)
        copies = {posixpath.basename(each): addresses.to(file_address(each)) for each in paths}
        lines = [] if file.is_dir() else shown_lines(file)
        values = dict(is_folder=file.is_dir(), is_image=file.suffix in IMAGES)
        yield name, path, render("file.html", path=path, copies=copies, lines=lines, **values)
