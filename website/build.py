"""Gather the sources in a scratch folder, run Sphinx on them, and put the result in place."""

import io
import shutil
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sphinx.application import Sphinx
from sphinx.errors import ExtensionError
from sphinx.util.console import strip_escape_sequences
from sphinx.util.docutils import docutils_namespace, patch_docutils

from website import HERE, ROOT, SiteError
from website.addresses import page_file
from website.downloads import ARCHIVE, github_address, write_archive
from website.extension import Extension
from website.node import bundle
from website.outline import Outline, read_outline
from website.pages import linked_path

MARK = ".course-site"  # In every folder that we built, and so may replace.
SIDEBAR = "brand search take-home scroll-start navigation scroll-end"
SPHINX = {
    "extensions": ["myst_parser"],
    "myst_gfm_only": True,  # Read the Markdown as GitHub does, with none of MyST's own syntax.
    "myst_heading_anchors": 6,
    "suppress_warnings": ["myst.strikethrough"],
    "highlight_language": "text",
    "smartquotes": False,  # They would turn --flag into a dash.
    "toc_object_entries": False,
    "templates_path": [str(HERE / "templates/theme")],
    "html_theme": "furo",
    "html_theme_options": {"top_of_page_buttons": []},
    "html_sidebars": {"**": [f"sidebar/{part}.html" for part in SIDEBAR.split()]},
    "html_static_path": ["_static"],
    "html_css_files": ["site.css"],
    "html_js_files": ["site.js"],
    "html_favicon": str(HERE / "favicon.svg"),
    "html_permalinks_icon": "#",
    "html_copy_source": False,
    "html_domain_indices": False,
    "html_show_copyright": False,
    "html_use_index": False,
}


def gather(outline: Outline, folder: Path) -> None:
    """Give Sphinx a Markdown file for each page. A script's has only a title, for now."""
    texts = {page.name: page.text for page in outline.pages.values()}
    texts |= {script.name: f"# `{script.path}`\n" for script in outline.scripts.values()}
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.md").write_text(text, encoding="utf-8")
    for image in {image for page in outline.pages.values() for image in page.images}:
        (folder / image).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(outline.root / image, folder / image)
    bundle(folder / "_static")


def run_sphinx(outline: Outline, source: Path, out: Path) -> None:
    title, warnings = outline.pages["README.md"].title, io.StringIO()
    settings = SPHINX | {"project": title, "html_title": title}
    settings["html_context"] = {"archive": ARCHIVE, "repository": outline.repository}
    with patch_docutils(), docutils_namespace():
        trees = source.with_name("trees")
        app = Sphinx(source, None, out, trees, "html", settings, status=None, warning=warnings)
        Extension(outline).connect(app)
        try:
            app.build()
        except ExtensionError as error:
            raise error.orig_exc or error from None
    if message := strip_escape_sequences(warnings.getvalue()).strip():
        for page in outline.pages.values():  # Sphinx names our copy, which may be an index.md.
            message = message.replace(str(source / f"{page.name}.md"), page.path)
        raise SiteError(message)


def check_anchors(outline: Outline, built: Path) -> None:
    """Refuse links to a heading, function or line that is not on the page they lead to."""
    faults = []
    for page in outline.pages.values():
        for href in page.hrefs:
            anchor = unquote(urlsplit(href).fragment)
            if anchor and (path := linked_path(outline.root, page.path, href)):
                html = (built / page_file(outline, path)).read_text(encoding="utf-8")
                if f' id="{anchor}"' not in html:
                    faults.append(f"{page.path} links to {href}, but {path} has no such heading.")
    if faults:
        raise SiteError("\n".join(faults))


def build(out: Path = ROOT / "site", root: Path = ROOT, repository: str = "") -> None:
    """Build the website. If that fails, the last one stays as it was.

    Args:
        out: The folder to put it in.
        root: The repository to make it from.
        repository: That repository's web address, if it is not a clone from GitHub.
    """
    if out.exists() and not (out / MARK).exists() and (out.is_file() or any(out.iterdir())):
        raise SiteError(f"{out} holds something other than this site. Choose another --out.")
    if repository and not repository.startswith(("https://", "http://")):
        raise SiteError(f"--repository must begin with https://, unlike {repository}.")
    outline = read_outline(root.resolve(), repository or github_address(root))
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source").resolve(), Path(scratch, "site")
        gather(outline, source)
        run_sphinx(outline, source, built)
        check_anchors(outline, built)
        write_archive(outline.root, built)
        (built / MARK).touch()
        (built / ".nojekyll").touch()  # Or GitHub Pages may drop _static and _images.
        if out.exists():
            shutil.rmtree(out)
        shutil.copytree(built, out)
    print(f"Built the site. Open {out / 'index.html'}")
