"""The pages in headless Chromium, wide and narrow. Users' texts are full of markup, which must stay text."""

import base64
import io
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from report_samples import CHAIN, MARKUP, SENTENCE, chain_scene, visa_sample

import dcl_jax
import dcl_jax.encoded
from dcl_visa.data_prep.worlds.clevrer.records import annotation
from dcl_visa.data_prep.worlds.clevrer.simulation import Body
from dcl_visa.data_prep.worlds.clevrer.world import World
from dcl_visa.io import files
from visa_jax import cli as visa_cli

pytestmark = pytest.mark.slow
LAYOUT_FAULTS = (Path(__file__).parents[2] / "support" / "layout_faults.js").read_text()
REMOVAL = "What will happen if the blue sphere is removed?"
CHOICES = "The red sphere collides with the cube", "The cylinder collides with the cube"


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=[1280, 390], ids=["wide", "narrow"])
def visit(request, browser):
    """Opens a file. It must fit any window with no overlap, fetch and raise nothing, and run no user's markup."""
    page, faults = browser.new_page(viewport={"width": request.param, "height": 800}, offline=True), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda ask: ask.url.startswith("data:") or ask.is_navigation_request() or faults.append(ask.url))
    yield lambda path: page.goto(path.as_uri()) and page
    assert not faults and page.title() != "run" and not page.locator("[onerror], body script:not(:last-child)").count()
    for width in (900, 1280) if request.param > 900 else (320, 390, 500):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(LAYOUT_FAULTS) == [], width
    page.close()


@pytest.fixture(scope="module")
def answer(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("answer")
    arguments = [str(chain_scene(folder)), REMOVAL, "--choice", *CHOICES, f"--report={folder}/answer.html"]
    assert dcl_jax.cli.main(["ask", *arguments]) == 0
    return folder / "answer.html"


def frames_shown(page):
    return page.locator("video").evaluate_all("videos => videos.map(video => Math.floor(25 * video.currentTime))")


def test_an_answer_s_steps_events_and_causes_respond_to_clicks(visit, answer):
    page = visit(answer)
    expect(page.locator("header p")).to_contain_text(MARKUP)
    assert page.locator("p > b").all_inner_texts() == ["correct", "wrong"]
    assert page.locator("video").evaluate_all("videos => videos.map(video => video.error)") == [None, None]

    page.locator(".step:visible", has_text="get_counterfact").click()
    assert (
        page.locator(".lane.lit > :first-child").all_inner_texts() == [" 0 red metal sphere", " 2 green metal cube"] * 2
    )
    expect(page.locator(".screen circle:visible")).to_have_count(4)
    expect(page.locator(".step:visible").last).to_contain_text("yes")
    page.get_by_role("button", name=CHOICES[1]).click()
    expect(page.locator(".step:visible").last).to_contain_text("no")
    expect(page.locator(".lit")).to_have_count(0)

    first, second = (hit.frame for hit in CHAIN.run.observed_collisions[:2])
    page.locator(".mark").first.click()
    assert frames_shown(page) == [first, first]
    page.locator("#causes [role=button]").nth(1).click()
    assert frames_shown(page) == [second, second]
    assert page.locator("#causes .lit > :last-child").all_text_contents() == [
        *("0 red metal sphere", "1 blue rubber sphere", "2 green metal cube"),
        *(str(first), str(second)),
    ]
    page.locator("#frame").fill("170")
    assert frames_shown(page) == [127, 170]
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#frame")).to_have_value("185")
    expect(page.locator("#play")).to_have_text("Play")


@pytest.fixture(scope="module")
def crowded(model, tmp_path_factory):
    """Pages on a row of eight objects with long names, which collide many times."""
    folder, colors = tmp_path_factory.mktemp("crowded"), ["red", "green", "yellow", "purple", "cyan", "brown", "gray"]
    bodies = [Body("blue", "rubber", "sphere", position=(0, -2), velocity=(0, 3))]
    bodies += [Body(color, "metal", "cylinder", position=(0, 0.48 * n - 1.52)) for n, color in enumerate(colors)]
    files.write_json(scene := folder / f"{'long_name_' * 12}.json", annotation(World.of(bodies), 0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dcl_jax.encoded.EncodedVideo, "object_name", lambda *_: f"WIDE {'polycarbonate' * 4} cylinder")
        for name, question in {"observed": "How many collisions happen?", "removal": REMOVAL}.items():
            assert dcl_jax.cli.main(["ask", str(scene), question, f"--report={folder}/{name}.html"]) == 0
    return folder


@pytest.mark.parametrize("name", ["observed", "removal"])
def test_each_of_many_events_has_its_place_on_the_timeline(visit, crowded, name):
    page = visit(crowded / f"{name}.html")
    places = page.locator(".mark").evaluate_all(
        """marks => marks.map(mark => {
            const [box, track] = [mark, mark.parentElement].map(element => element.getBoundingClientRect());
            return [(box.x + box.width / 2 - track.x) / track.width, mark.dataset.frame / frame.max];
        })"""
    )
    assert len(places) > 30 and all(shown == pytest.approx(due, abs=0.01) for shown, due in places)


def test_a_page_works_inline_as_a_notebook_shows_it(visit, answer, tmp_path):
    (tmp_path / "cell.html").write_text(
        f"<meta charset=utf-8><body style='margin: 9px'>{dcl_jax.Report.read(answer)._repr_html_()}"
    )
    cell = visit(tmp_path / "cell.html").frame_locator("iframe")
    expect(cell.locator("header p")).to_contain_text(MARKUP)
    cell.locator(".mark").first.click()
    expect(cell.locator("#frame")).to_have_value(str(CHAIN.run.collisions[0].frame))


@pytest.fixture(scope="module")
def grounded(tmp_path_factory):
    video, options = visa_sample(folder := tmp_path_factory.mktemp("visa"))
    assert visa_cli.main(["ground", str(video), SENTENCE, *options, f"--report={folder}/moments.html"]) == 0
    files.write_json_lines(
        folder / "queries.jsonl",
        [{"qid": MARKUP, "vid": MARKUP, "query": SENTENCE, "duration": 8, "relevant_windows": [[0, 0.1]]}],
    )
    arguments = f"--annotations={folder}/queries.jsonl", f"--report={folder}/errors.html"
    assert visa_cli.main(["evaluate", *arguments, *options]) == 0
    return folder


def test_a_moment_shows_its_own_frames_and_graphs(visit, grounded):
    page = visit(grounded / "moments.html")
    expect(page.locator("h1")).to_have_text(SENTENCE)
    for moment in page.locator(".moment").all()[::-1]:
        moment.click()
        start, _, end = moment.inner_text().split()[:3]
        expect(page.locator("[data-panel]:visible h2").first).to_have_text(f"{start} to {end} s")
        assert page.locator(".graphs:visible [data-id^=v] title", has_text="object: dog").count() == (float(start) < 4)
    for tile in page.locator(".whole figure").all():
        picture = Image.open(io.BytesIO(base64.b64decode(tile.locator("img").get_attribute("src").partition(",")[2])))
        assert picture.getpixel((9, 9))[0] == pytest.approx(20 * int(float(tile.inner_text())), abs=5)
    page.locator(".graphs:visible g[data-id^=v]", has_text="object: cat").click()
    assert "object: cat" in page.locator(".graphs:visible g.lit[data-id^=s] title").all_text_contents()
    expect(page.locator(".graphs:visible .match.lit")).to_have_count(2)  # To the word, and to its clause.
    expect(page.locator(".graphs:visible")).to_contain_text("<b>x</b>")


def test_visa_s_evaluation_lists_its_error(visit, grounded):
    page = visit(grounded / "errors.html")
    expect(page.locator(".mistake")).to_contain_text([SENTENCE])
    expect(page.locator("table")).to_contain_text("constant, 0.00 to 0.50")


def test_errors_are_browsed_by_type_by_text_and_by_the_page(visit, tmp_path):
    guesses = [[10, 20]] * 3 + [[10, 15]] + [[30, 40]] * 60 + [[10, 12]] * 2 + [[0, 40], [15, 25], None]
    queries = [{"qid": n, "vid": "a", "query": f"{MARKUP} no. {n}.", "relevant_windows": [[10, 20]]} for n in range(69)]
    files.write_json_lines(tmp_path / "queries.jsonl", queries)
    files.write_json_lines(
        tmp_path / "guesses.jsonl",
        [{"qid": n, "pred_relevant_windows": [span]} for n, span in enumerate(guesses) if span],
    )
    names = {"annotations": "queries.jsonl", "predictions": "guesses.jsonl", "report": "a.html"}
    assert visa_cli.main(["score", *(f"--{flag}={tmp_path / name}" for flag, name in names.items())]) == 0
    page = visit(tmp_path / "a.html")
    shown = page.locator(".mistake:visible")
    causes = ["all", "elsewhere (60)", "too short (2)", "too long (1)", "shifted (1)", "no prediction (1)"]
    assert page.locator("[data-filter]").all_inner_texts() == causes
    expect(shown).to_have_count(50)
    page.get_by_text("Show more").click()
    expect(shown).to_have_count(65)
    page.get_by_role("button", name="too short").click()
    expect(shown).to_contain_text([f"{MARKUP} no. 64.", f"{MARKUP} no. 65."])
    page.get_by_label("Search").fill("NO. 65")
    expect(page.locator("#count")).to_have_text("1 of 65")


def test_dcl_s_evaluation_tells_the_causes_apart(visit, model, tmp_path):
    chain_scene(tmp_path).rename(tmp_path / "annotation_00000.json")
    asked = [("How many cubes are there?", "1"), ("How many cubes are there?", "3"), (MARKUP, "yes")]
    asked += [("What color is the sphere?", "green")]
    questions = [
        {"question_id": n, "question": text, "question_type": "descriptive", "answer": answer}
        for n, (text, answer) in enumerate(asked)
    ]
    entries = [{"scene_index": n, "video_filename": MARKUP, "questions": questions[: 4 - 3 * n]} for n in range(2)]
    files.write_json(tmp_path / "questions.json", entries)
    dcl_jax.evaluate(model, tmp_path / "questions.json", scenes=tmp_path, skip_bad=True, report=tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    expect(page.locator("table")).to_contain_text("20.0")
    for cause, text in {
        "wrong answer": "Label: 3 · Model: 1",
        "not understood": MARKUP,
        "unclear referent": "is ambiguous",
        "video skipped": "Label: 1",
    }.items():
        page.get_by_role("button", name=f"{cause} (1)").click()
        expect(page.locator(".mistake:visible")).to_contain_text([text])
    page.get_by_role("button", name="descriptive: query").click()
    expect(page.locator("#count")).to_have_text("0 of 4")
