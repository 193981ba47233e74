"""The lessons' slides, in a real browser."""

import re

import pytest
from site_support import emulates_media, lesson, needs_browser

from website import ROOT

pytest_plugins = ["site_support"]
pytestmark = needs_browser

# Of the slide that shows: what spills out of it, its words, its notes, and how far charts shrank.
MEASURE = """(slide) => {
  const frame = slide.getBoundingClientRect();
  const parts = [...slide.querySelectorAll(":scope > :not(aside), table, .line, .katex-html")];
  const outside = parts.map((part) => part.getBoundingClientRect()).some((box) =>
    box.bottom > frame.bottom + 2 || box.right > frame.right + 2);
  const prose = [...slide.querySelectorAll(":scope > :is(h1, h2, p, ul, ol)")];
  const words = prose.flatMap((part) => part.innerText.match(/\\S*\\p{L}\\S*/gu)).length;
  const scales = [...slide.querySelectorAll("img")].map((i) => i.offsetHeight / i.naturalHeight);
  const notes = slide.querySelector("aside.notes")?.textContent.trim().length ?? 0;
  return { outside, words, notes, scale: Math.min(1, ...scales) };
}"""


def deck(number, ending=".html"):
    return lesson(number, ending).replace("lessons", "slides")


def opened(page):
    page.wait_for_selector(".reveal.ready")
    return page


def shown(page):
    return page.locator(".slides > section.present")


@pytest.mark.parametrize("number", range(9))
def test_each_slide_is_short_fits_and_has_notes(visit, number):
    page, slides = opened(visit(deck(number))), []
    for _ in page.locator(".slides > section").all():
        slides.append(shown(page).evaluate(MEASURE))
        page.keyboard.press("ArrowRight")
    assert 12 <= len(slides) <= 20
    poor = [s["outside"] or s["words"] > 42 or not s["notes"] or s["scale"] < 0.8 for s in slides]
    assert {n: slide for n, slide in enumerate(slides, start=1) if poor[n - 1]} == {}


@pytest.mark.parametrize("number", range(9))
def test_a_decks_formulas_and_figure_are_those_of_the_lessons(number):
    lessons = "".join((ROOT / lesson(n, ".md")).read_text(encoding="utf-8") for n in range(9))
    own, slides = ((ROOT / f(number, ".md")).read_text(encoding="utf-8") for f in (lesson, deck))
    assert [x for x in re.findall(r"(?s)```math\n.*?```", slides) if x not in lessons] == []
    assert re.findall("<!-- figure .*", slides) == re.findall("<!-- figure .*", own)


def test_slides_are_presented_by_keyboard_and_a_figure_keeps_its_own_keys(visit):
    page = visit(lesson(6))
    page.get_by_role("link", name="Slides", exact=True).click()
    count, number = (
        opened(page).locator(".slides > section").count(),
        page.locator(".slide-number-a"),
    )
    keys = {"ArrowLeft": 1, "ArrowRight": 2, "Space": 3, "PageUp": 2, "End": count, "Home": 1}
    for key, expected in keys.items():
        page.keyboard.press(key)
        assert number.inner_text() == str(expected)
    page.keyboard.press("f")
    page.wait_for_function("document.fullscreenElement")
    page.keyboard.press("Space")
    assert number.inner_text() == "2" and page.evaluate("Boolean(document.fullscreenElement)")
    page.evaluate("document.exitFullscreen()")

    with_figure = page.locator("section:has(.play)").get_attribute("id")
    page.evaluate("(id) => { location.hash = `/${id}`; }", with_figure)
    page.locator('[name="alpha"]:visible').press("End")
    before = int(number.inner_text())
    assert page.locator('[data-setting="alpha"]').inner_text() == "9" and before < count
    page.keyboard.press("PageDown")
    assert number.inner_text() == str(before + 1)


@emulates_media
def test_slides_print_one_to_a_page(visit):
    page = opened(visit(deck(2)))
    count = page.locator(".slides > section").count()
    page.get_by_role("link", name="Print").click()
    page.wait_for_selector(".pdf-page")
    page.emulate_media(media="print")
    pdf = page.pdf(prefer_css_page_size=True)
    page.emulate_media(media="screen")
    assert len(re.findall(rb"/MediaBox", pdf)) == count
