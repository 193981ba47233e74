"""Where on the site each file and function of the repository is found."""

import re
from functools import cache
from urllib.parse import quote, urlsplit

from sphinx.util.osutil import relative_uri

from dqn_tools.source.definitions import definitions
from website.outline import Outline, Script
from website.pages import linked_path

names_in = cache(lambda source: list(definitions(source)))


def file_address(path: str) -> str:
    """Where a plain copy of a file goes. GitHub Pages leaves out what begins with a dot."""
    return "files/" + re.sub(r"(^|/)\.", r"\1dot-", path)


def page_file(outline: Outline, path: str) -> str:
    """The file of the site that shows this one of the repository."""
    if path.endswith(".ipynb"):  # It is for downloading, and has no page.
        return file_address(path)
    known = outline.pages.get(path) or outline.scripts.get(path)
    return f"{known.name if known else file_address(path)}.html"


class Addresses:
    """Makes the links of one page. They are relative, so the site works under any path."""

    def __init__(self, outline: Outline, page_name: str) -> None:
        self.outline, self.page_name = outline, page_name

    def to(self, address: str, anchor: str = "") -> str:
        url = quote(relative_uri(f"{self.page_name}.html", address))
        return f"{url}#{anchor}" if anchor or not url else url

    def of_path(self, path: str, anchor: str = "") -> str:
        return self.to(page_file(self.outline, path), anchor)

    def of_link(self, page: str, href: str) -> str:
        """What a link that was written for GitHub becomes."""
        path = linked_path(self.outline.root, page, href)
        return self.of_path(path, urlsplit(href).fragment) if path else href

    def of_name(self, name: str, script: Script | None) -> str | None:
        """The link for `c51.py`, or for `td_target` as this script knows it. Else None."""
        if name in self.outline.scripts:
            return self.of_path(name)
        for home in [script, self.outline.scripts["rl_helpers.py"]] if script else []:
            if name in names_in(home.source):
                return self.of_path(home.path, name)
        return None
