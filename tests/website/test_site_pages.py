"""The built site, in a real browser: its links, search, themes and annotated scripts."""

import re
from functools import cache
from urllib.parse import quote, unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from site_support import PHONE, emulates_media, lesson, needs_browser

from dqn_tools.recipes import RECIPES
from dqn_tools.source.definitions import definitions
from dqn_tools.source.scripts import NAMES
from website import ROOT

pytest_plugins = ["site_support"]
pytestmark = needs_browser

INSPECT = """async () => {
  await document.fonts.ready;
  const content = document.querySelector(".content");
  return {
    links: [...document.links].map((link) => link.href),
    ids: [...document.querySelectorAll("[id]")].map((element) => element.id),
    blind: [...document.images].filter((i) => !i.naturalWidth || !i.alt).map((i) => i.src),
    tooWide: Boolean(content) && content.scrollWidth > Math.min(content.clientWidth, innerWidth),
  };
}"""


@cache
def anchors(file):
    return set(re.findall(r' id="([^"]+)"', file.read_text(encoding="utf-8")))


def troubles(page, site, address):
    """What is wrong with the page that is open, beside what `faults` catches."""
    seen = page.evaluate(INSPECT)
    found = [f"no image, or no description: {image}" for image in seen["blind"]]
    found += ["wider than the screen"] * seen["tooWide"]
    found += ["an id is used twice"] * (len(set(seen["ids"])) < len(seen["ids"]))
    for link in sorted(set(seen["links"])):
        if urlsplit(link).netloc == urlsplit(address).netloc:
            url = urlsplit(unquote(link.removeprefix(address)))
            file, anchor = site / url.path, url.fragment.removeprefix("/")  # As a slide's has.
            if not file.is_file() or anchor and anchor not in anchors(file):
                found.append(f"dead link: {link.removeprefix(address)}")
    return found


@pytest.fixture
def phone(visit):
    """A narrow frame. A page is laid out there but not painted, at a third of the cost."""
    page = visit("search.html")
    page.set_content(f'<iframe style="visibility: hidden" width="{PHONE}" height="720"></iframe>')
    return page.frames[1]


@pytest.mark.parametrize("share", range(4))
def test_every_page_is_sound_and_fits_a_phone(phone, site, address, faults, share):
    paths = sorted(file.relative_to(site).as_posix() for file in site.rglob("*.html"))
    assert len(paths) > len(list(ROOT.glob("docs/**/*.md"))) + len(NAMES)
    found = {}
    for path in paths[share::4]:
        phone.goto(path)
        found[path] = troubles(phone, site, address) + faults
        faults.clear()
    assert {path: each for path, each in found.items() if each} == {}


def test_the_inspection_sees_each_kind_of_fault(phone, site, address, faults):
    phone.goto("docs/using/reference.html")
    html = '<a href="gone.html">a</a> <a href="#gone">b</a> <p style="width: 900px">c</p>'
    with phone.page.expect_event("pageerror"), phone.page.expect_response("**/above.png"):
        phone.locator("article").evaluate(
            "(article, html) => { article.innerHTML += html; setTimeout(() => oops()); }",
            html + '<img src="/above.png" alt="d">',
        )
    found = "\n".join(troubles(phone, site, address) + faults)
    for sign in ["gone.html", "#gone", "wider", "no image", "outside:", "404:", "oops"]:
        assert sign in found
    faults.clear()


def test_next_leads_through_every_page_with_the_lessons_in_order(site):
    order, file = [], site / "index.html"
    while link := re.search(r'class="next-page" href="([^"]+)"', file.read_text(encoding="utf-8")):
        before, file = file, (file.parent / link[1]).resolve()
        back = re.search(r'class="prev-page" href="([^"]+)"', file.read_text(encoding="utf-8"))
        assert (file.parent / back[1]).resolve() == before.resolve()
        order.append(file.relative_to(site.resolve()).as_posix())
    assert order[:10] == ["docs/lessons/index.html", *map(lesson, range(9))]
    pages = [path.relative_to(ROOT).with_suffix(".html") for path in ROOT.glob("docs/**/*.md")]
    pages = [path for path in pages if path.parent.name != "slides"]
    expected = {path.as_posix().replace("README", "index") for path in pages}
    assert expected | {f"scripts/{name}.html" for name in NAMES} <= set(order)


def test_search_by_keyboard_quotes_the_section_that_defines_a_term(visit):
    page = visit(lesson(1))
    page.keyboard.press("/")
    page.keyboard.type("maximization bias\n")
    assert page.locator("ul.search a").first.get_attribute("href") == f"{lesson(2)}#the-problem"
    excerpt = page.locator("ul.search li").first.locator(".context").inner_text()
    assert re.fullmatch(r"… (\S+ ){12}\S*maximization bias.* …", excerpt)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("importance sampling", f"{lesson(3)}#the-idea"),
        ("Target Networks", f"{lesson(1)}#the-idea"),
        ("resume", "docs/using/reference.html#resuming"),
        ("n-step", f"{lesson(3)}#n-step-returns"),
        ("cql_penalty", "scripts/cql_rnd.html#cql_penalty"),
        ("duelling", f"{lesson(8)}#dueling"),
        ("hindsight", "docs/using/recipes/hindsight.html"),
        ("<b>zzzz</b>", None),
    ],
)
def test_search_gives_the_right_section_first_and_each_page_once(visit, query, first):
    page = visit(f"search.html?q={quote(query)}")
    hrefs = [link.get_attribute("href") for link in page.locator("ul.search a").all()]
    assert next(iter(hrefs), None) == first and query in page.locator(".found").inner_text()
    assert len({href.partition("#")[0] for href in hrefs}) == len(hrefs)


def test_the_site_works_when_opened_from_the_disk(visit, site):
    page = visit(f"{site.as_uri()}/index.html")
    page.get_by_role("button", name="Step").click()
    assert page.locator('[data-show="steps"]').inner_text() == "1"
    page.goto(f"{site.as_uri()}/search.html?q=replay")
    page.wait_for_selector(f'ul.search a[href^="{lesson(3)}"]')


@emulates_media
def test_dark_mode_follows_the_system_and_the_button(visit):
    def is_dark():
        style = "(body, name) => getComputedStyle(body)[name]"
        colours = [page.locator("body").evaluate(style, n) for n in ("color", "backgroundColor")]
        text, ground = (sum(map(int, re.findall(r"\d+", colour))) for colour in colours)
        assert abs(text - ground) > 450
        return ground < text

    page = visit(lesson(2), dark=True)
    assert is_dark()
    page.locator(".theme-toggle:visible").press("Enter")
    assert not is_dark()


def test_the_narrow_screens_menu_opens_and_closes_by_keyboard(visit):
    page = visit(lesson(2), width=PHONE)
    for key in ["Tab", "Tab", "Enter"]:  # The first stop is "Skip to content".
        page.keyboard.press(key)
    assert page.locator(".sidebar-drawer :focus").count() == 1
    page.keyboard.press("Escape")
    assert not page.locator(".sidebar-drawer").is_visible()


def test_a_lesson_has_its_maths_typeset_and_leads_to_its_script(visit):
    page = visit(lesson(2))
    source = (ROOT / lesson(2, ".md")).read_text(encoding="utf-8")
    assert page.locator(".maths:has(.katex math)").count() == source.count("```math") > 0
    page.locator(".code .source").get_by_text("td_target").first.click()
    page.wait_for_url("**/scripts/double_dqn.html#td_target")


def test_every_function_has_a_link_and_the_plumbing_is_folded(visit, site):
    for name in [*NAMES, "rl_helpers"]:
        source = (ROOT / f"{name}.py").read_text(encoding="utf-8")
        assert set(definitions(source)) <= anchors(site / f"scripts/{name}.html")
    page = visit("scripts/dqn.html")
    row = page.locator("#td_target .row").last
    prose, code = (row.locator(part).bounding_box() for part in (".prose", ".code"))
    assert prose["y"] == code["y"] and prose["x"] + prose["width"] <= code["x"] + 1
    assert not page.locator("#run").is_visible()
    page.locator("summary").press("Enter")
    assert page.locator("#run").is_visible()


def test_the_switch_leaves_only_what_differs_from_the_parent(visit):
    page = visit("scripts/double_dqn.html")
    headings, removed = page.locator(".block h3:visible"), page.locator(".removed:visible")
    assert headings.count() > 20 and removed.count() == 0
    page.get_by_role("switch").press("Space")
    page.reload()
    assert headings.all_inner_texts() == ["td_target", "train"]
    assert "return batch.reward" in page.locator("#td_target").inner_text()
    assert page.locator(".about").is_visible() and page.locator("#train .gap:visible").count() > 0
    assert "next_value = " in page.locator("#td_target .removed + .added").inner_text()
    assert ".amax(" in removed.first.inner_text()
    assert ".argmax(" in page.locator(".added:visible").first.inner_text()
    page.locator("#td_target").get_by_role("link", name="Batch").click()
    assert headings.all_inner_texts() == ["Batch", "td_target", "train"]


def test_recipes_are_shown_as_diffs(site):
    for name in RECIPES:
        page = BeautifulSoup((site / f"docs/using/recipes/{name}.html").read_bytes(), "html.parser")
        text = (ROOT / f"docs/using/recipes/{name}.md").read_text(encoding="utf-8")
        patch = "".join(re.findall(r"```diff\n(.*?)```", text, re.DOTALL))
        added = [line[1:].strip() for line in patch.splitlines() if line.startswith("+")]
        assert [line.text.strip() for line in page.select("ins.added")] == added != []
        assert not re.search(r"(?m)^@@ (in|before|after|replace) |^-.*\.\.\.$", patch)
    page = BeautifulSoup((site / "docs/using/recipes/munchausen.html").read_bytes(), "html.parser")
    assert page.select("pre.formula sub") and ".amax(" in page.select(".code")[-1].text
    assert any("def td_target(q_network" in line.text for line in page.select("del.removed"))


def test_the_switch_keeps_the_address_and_the_readers_place(visit):
    page = visit("scripts/dqn_per.html#td_loss")
    before = page.locator("#td_loss").bounding_box()["y"]
    page.get_by_role("switch").evaluate("(box) => box.click()")
    assert page.url.endswith("?diff#td_loss")
    assert page.locator("#td_loss").bounding_box()["y"] == pytest.approx(before, abs=2)
    page.goto("scripts/double_dqn.html?diff#evaluate")
    page.reload()
    assert 0 < page.locator("#evaluate").bounding_box()["y"] < 720


def test_a_drawing_keeps_its_lines_and_a_flag_stays_whole(visit):
    page = visit("scripts/dqn_atari.html#ReplayBuffer")
    drawing = page.locator("#ReplayBuffer .prose pre").first
    assert drawing.evaluate("(pre) => pre.scrollWidth <= pre.clientWidth && pre.clientHeight < 80")
    heights = (
        "(all) => all.filter((x) => /^--\\S+$/.test(x.textContent)).map((x) => x.offsetHeight)"
    )
    for path, flags in [("scripts/rainbow_atari.html", ".prose code"), (lesson(7), "p .pre")]:
        found = visit(path, width=PHONE).locator(flags).evaluate_all(heights)
        assert found and max(found) < 30


@pytest.mark.parametrize("path", [*map(lesson, (0, 2, 3, 6)), "scripts/c51.html"])
@emulates_media
def test_no_formula_or_code_is_cut_off_on_a_phone_or_on_paper(visit, path):
    page = visit(path, width=PHONE)
    page.evaluate("document.fonts.ready")
    boxes = page.locator('.maths, .code:not([data-language="text"]) pre')
    spilling = (
        "(all) => all.filter((x) => x.scrollWidth > x.clientWidth + 2).map((x) => x.innerText)"
    )
    assert boxes.count() > 3 and boxes.evaluate_all(spilling) == []
    page.set_viewport_size({"width": 700, "height": 900})
    page.emulate_media(media="print")
    try:
        assert boxes.evaluate_all(spilling) == []
        assert not page.locator(".skip-to-content").is_visible()
    finally:
        page.emulate_media(media="screen")


def test_on_a_phone_a_stacked_table_keeps_its_labels_and_a_chart_opens(visit):
    page = visit(lesson(1), width=PHONE)
    labels = page.locator("table.wordy tbody tr").first.locator(".column:visible")
    assert labels.all_inner_texts() == ["Ingredient", "Its part in the trouble", "Why we keep it"]
    assert page.locator(".picture a:has(img)").last.get_attribute("href").endswith("ablations.png")
    assert visit(lesson(1)).locator(".column:visible").count() == 0
