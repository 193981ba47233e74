"""The built site, served under a sub-path as on GitHub Pages, and a real Chromium to visit it.

Tests import this, and also load it as a plugin, which pytest allows if told: PYTEST_DONT_REWRITE
"""

import os
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from filelock import FileLock

from website import HERE, ROOT, node

BROWSERS = [
    *("chromium", "google-chrome", "chromium-browser"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
]
CHOSEN = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else BROWSERS
CHROMIUM = next(filter(None, map(shutil.which, CHOSEN)), None)
NO_BROWSER = "the site's tests need Chromium or Chrome: put it on the PATH, or in $CHROMIUM"
PHONE = 375  # Pixels across.


def unless(problem):
    """A mark that skips a test and says why, except in CI, where the test goes on to fail."""
    skip = bool(problem) and not os.environ.get("REQUIRE_BROWSER")
    return pytest.mark.skipif(skip, reason=str(problem))


needs_node = unless(node.missing())
needs_browser = unless(node.missing() if CHROMIUM else NO_BROWSER)
emulates_media = pytest.mark.skipif(
    "FIREFOX" in os.environ, reason="Firefox cannot be told to emulate print, dark mode or motion"
)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The site's folder. Of several test workers, the first builds it and the others wait."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(shared / "site.lock"):
        if not (shared / "site.log").exists():
            command = [sys.executable, "-m", "website", "--out", shared / "site"]
            with open(shared / "site.log", "wb") as log:
                subprocess.run(command, cwd=ROOT, stdout=log, stderr=log)
    assert (shared / "site").exists(), (shared / "site.log").read_text(errors="replace")
    return shared / "site"


@pytest.fixture(scope="module")
def address(site):
    """Where the site is served. The figures' arithmetic is at models/, for tests to import."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            for start, folder in [("/course/models/", HERE / "js/models"), ("/course/", site)]:
                if path.startswith(start):
                    self.directory = str(folder)
                    return super().translate_path("/" + path.removeprefix(start))
            return str(site / "nothing")

        def end_headers(self):
            self.send_header("Cache-Control", "max-age=3600")
            super().end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}/course/"
        server.shutdown()
        thread.join()


@pytest.fixture(scope="module")  # No longer, since Playwright keeps an event loop running.
def tab(address):
    """One tab for a whole file of tests: opening another costs more than most of them do."""
    from playwright.sync_api import sync_playwright

    assert CHROMIUM, NO_BROWSER
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"]
    with sync_playwright() as playwright:
        if firefox := os.environ.get("FIREFOX"):  # An ordinary one, driven by WebDriver BiDi.
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=shutil.which(firefox),
                firefox_user_prefs={"ui.prefersReducedMotion": 1},  # It cannot emulate that.
            )
        else:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(base_url=address, has_touch=not firefox)
        page.set_default_timeout(120_000)  # Only against hanging: the machine may be busy.
        yield page


@pytest.fixture
def faults(tab, address, site):
    """Console errors, failed requests and requests outside the site. Any left fail the test."""
    found, ours = [], (address, site.as_uri())

    def note(is_fault, what):
        if is_fault:
            found.append(f"{tab.frames[-1].url}: {what}")

    listeners = {
        "console": lambda line: note(line.type in ("error", "warning"), line.text),
        "pageerror": lambda error: note(True, error),
        "request": lambda sent: note(not sent.url.startswith(ours), f"outside: {sent.url}"),
        "response": lambda answer: note(answer.status >= 400, f"{answer.status}: {answer.url}"),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield found
    # The theme, and the words to highlight after a search, are remembered there.
    tab.evaluate("localStorage.clear()")
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not found, "\n".join(found)


@pytest.fixture
def visit(tab, faults):
    """Open a page of the site. Nothing moves unless `motion` is set."""

    def open_page(path, width=1280, dark=False, motion=False):
        tab.set_viewport_size({"width": width, "height": 720})
        tab.emulate_media(
            color_scheme="dark" if dark else "light",
            reduced_motion="no-preference" if motion else "reduce",
        )
        tab.goto(path)
        return tab

    return open_page


def lesson(number, ending=".html"):
    (path,) = Path(ROOT, "docs/lessons").glob(f"{number}-*.md")
    return f"docs/lessons/{path.stem}{ending}"
