"""The page in Chromium and in Firefox, used as a person uses it."""

import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import cll_jax

pytestmark = pytest.mark.extras
TOPICS = Path(__file__).parents[2] / "files/ticket-topics.csv"
# This is only how long a failing test waits.
MILLISECONDS = 60_000
expect.set_options(timeout=MILLISECONDS)


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request):
    path = shutil.which(request.param) or pytest.skip(f"needs `{request.param}`")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=path)
        else:  # This channel drives a Firefox as Mozilla builds it, not Playwright's own.
            yield playwright.firefox.launch(executable_path=path, channel="moz-firefox")


@pytest.fixture
def visit(browser):
    """Opens an address in a browser of its own. No script may fail, or call another machine."""
    faults = []

    def open_tab(url, name="", context=None, **options):
        tab = (context or browser.new_context(**options)).new_page()
        tab.set_default_timeout(MILLISECONDS)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        root = url.partition("?")[0]
        tab.on("request", lambda sent: sent.url.startswith(root) or faults.append(sent.url))
        tab.goto(url)
        expect(tab.get_by_role("button", name="Yes")).to_be_enabled()
        if name:
            tab.get_by_label("Answering as").fill(name)
            tab.keyboard.press("Enter")
        return tab

    yield open_tab
    for context in browser.contexts:
        context.close()
    assert faults == []


@pytest.fixture
def command(spawn):
    """Starts `cll-jax label`, and gives the process and the address that it prints."""

    def start(*arguments):
        process = spawn("-m", "cll_jax", "label", *arguments)
        url = next((line.strip() for line in process.stdout if "http://" in line), None)
        assert url, process.stderr.read()
        return process, url

    return start


@pytest.fixture
def page(questioner):
    asker = questioner(ring=[f"ring {row}" for row in range(12)])
    with cll_jax.LabellingPage(asker, "answers.csv", choose="random") as page:
        yield page


def shown(tab):
    """The row and the class, as the person reads them."""
    return tab.locator("#item").inner_text(), tab.locator("#question em").inner_text()


def press(tab, key, count):
    tab.keyboard.press(key)
    expect(tab.locator("#count")).to_have_text(str(count))


def test_from_unlabelled_texts_through_a_kill_to_a_classifier(
    command, visit, on_disk, cli, beside_examples
):
    topics = dict(pd.read_csv(TOPICS, dtype=str).to_numpy())
    topic_of = {line["text"]: topics[line["id"]] for line in on_disk("examples/tickets.csv")}
    classes = ",".join(sorted(set(topics.values())))
    arguments = ["examples/tickets.csv", f"--classes={classes}", "--encoder=tfidf"]

    def key_for(tab):
        text, title = shown(tab)
        return "y" if topic_of[text] == title.replace(" ", "_") else "n"

    process, url = command(*arguments)
    tab = visit(url)
    expect(tab.locator("#missing li")).to_have_count(8)
    for count in range(1, 41):
        press(tab, key_for(tab), count)
        assert len(on_disk()) == count

    process.kill()
    process.wait()
    before = shown(tab)
    tab.keyboard.press(key_for(tab))
    expect(tab.get_by_role("alert")).to_contain_text("The connection is lost")
    assert shown(tab) == before
    process, same_url = command(*arguments)
    assert same_url == url
    expect(tab.locator("#count")).to_have_text("41")
    expect(tab.get_by_role("alert")).to_be_hidden()

    for count in range(42, 101):
        press(tab, key_for(tab), count)
    expect(tab.locator("#found")).to_have_text("8 of 8")
    expect(tab.locator("#accuracy-note")).to_contain_text("95% interval")
    lines = on_disk()
    assert len(lines) == 100
    assert all((topics[line["id"]] == line["class"]) == (line["answer"] == "yes") for line in lines)

    process.send_signal(signal.SIGINT)
    _, fit, *flags = shlex.split(process.communicate(timeout=120)[1].splitlines()[-1])
    status, output, _ = cli(fit, *flags)
    assert status == 0 and "100 answers" in output
    new = cll_jax.read_table("examples/new_tickets.csv")
    assert (cll_jax.load("model.cll").predict(new[["text"]]) == new["topic"]).mean() > 0.6


def test_the_keyboard_alone_answers_skips_names_and_undoes(page, visit, on_disk):
    tab = visit(page.url)
    asked = [shown(tab)]
    for key, count in (("y", 1), ("N", 2)):
        press(tab, key, count)
        asked.append(shown(tab))
    tab.keyboard.press("s")
    expect(tab.locator("#last")).to_contain_text("Skipped")

    tab.keyboard.press("/")
    tab.keyboard.press("Enter")
    tab.keyboard.type("yn")
    expect(tab.get_by_role("listbox")).to_have_text("Add “yn” as a new class")
    tab.keyboard.press("Enter")  # A typo is no class until someone picks it.
    tab.keyboard.press("Escape")
    tab.keyboard.type("/G")
    expect(tab.get_by_role("option")).to_have_text(["gull", "goose", "Add “G” as a new class"])
    tab.keyboard.press("ArrowDown")
    press(tab, "Enter", 3)
    assert [line["answer"] for line in on_disk()] == ["yes", "no", "skip", "goose"]
    assert [line["class"] for line in on_disk()[:3]] == [name for _, name in asked]

    tab.reload()
    expect(tab.locator("#count")).to_have_text("3")
    press(tab, "u", 2)
    tab.keyboard.press("u")
    expect(tab.locator("#last")).to_contain_text("Undone. Skipped")
    press(tab, "u", 1)
    assert shown(tab) == asked[1] and len(on_disk()) == 1


def test_a_key_that_is_held_down_answers_once(page, visit, on_disk):
    tab = visit(page.url)
    tab.keyboard.down("n")
    expect(tab.locator("#count")).to_have_text("1")
    tab.keyboard.down("n")
    press(tab, "y", 2)
    tab.get_by_role("button", name="No").click()
    expect(tab.locator("#count")).to_have_text("3")
    assert [line["answer"] for line in on_disk()] == ["no", "yes", "no"]


def test_two_people_answer_under_their_names_and_undo_only_their_own(browser, page, visit, on_disk):
    first, second = visit(page.url, "desk 1"), visit(page.url, "desk 2")
    for turn in range(3):
        assert shown(first)[0] != shown(second)[0]
        press(first, "n", 2 * turn + 1)
        press(second, "n", 2 * turn + 2)
    expect(first.locator("#people")).to_have_text("Also answering: desk 2")
    first.keyboard.press("u")
    expect(second.locator("#count")).to_have_text("5")
    assert [line["annotator"][-1] for line in on_disk()] == list("12122")
    # Firefox may drop a page's last request, and its seat is then freed only after a while.
    if browser.browser_type.name == "chromium":
        second.goto("about:blank")
        expect(first.locator("#people")).to_be_hidden()


def test_an_answer_whose_reply_is_lost_is_sent_again_and_counted_once(page, visit, on_disk):
    tab = visit(page.url)
    tab.evaluate("""() => {
        const send = fetch;
        let lost = 0;
        window.fetch = async (url, options) => {
            const reply = await send(url, options);
            if (options.method === "PUT" && lost++ < 2) throw new TypeError("lost");
            return reply;
        };
    }""")
    tab.keyboard.press("y")
    expect(tab.get_by_role("alert")).to_contain_text("The connection is lost")
    expect(tab.get_by_role("alert")).to_be_hidden()
    expect(tab.locator("#count")).to_have_text("1")
    assert [line["answer"] for line in on_disk()] == ["yes"]


def test_an_answer_given_offline_survives_its_tab(page, visit, on_disk):
    tab = visit(page.url)
    tab.context.set_offline(True)
    expect(tab.get_by_role("alert")).to_contain_text("The connection is lost")
    tab.keyboard.type("ynn")
    expect(tab.get_by_role("button", name="No")).to_be_disabled()
    tab.close()
    assert on_disk() == []
    tab.context.set_offline(False)
    expect(visit(page.url, context=tab.context).locator("#count")).to_have_text("1")
    assert [line["answer"] for line in on_disk()] == ["yes"]


def test_pictures_are_fetched_ahead_and_again_after_a_failure(visit):
    for name in ("a.tiff", "b é.png", "c.webp"):
        Image.new("RGB", (40, 30), "teal").save(name)
    asker = cll_jax.Questioner(["a.tiff", "b é.png", "c.webp"], ["wren", "gull"])
    with cll_jax.LabellingPage(asker, "answers.csv", choose="random") as page:
        tab = visit(page.url)
        picture = tab.locator("#item img")
        expect(picture).to_have_js_property("naturalWidth", 40)
        assert picture.bounding_box()["height"] > 200
        first = picture.get_attribute("src")
        tab.wait_for_load_state("networkidle")
        tab.route("**/pictures/**", lambda route: route.abort())
        press(tab, "n", 1)
        expect(picture).not_to_have_attribute("src", first)
        expect(picture).to_have_js_property("naturalWidth", 40)
        press(tab, "n", 2)
        expect(picture).to_have_attribute("alt", "The picture in column item cannot be shown.")
        tab.unroute("**/pictures/**")
        expect(picture).to_have_js_property("naturalWidth", 40)


def test_users_text_stays_text_and_fits_a_phone(browser, visit, on_disk):
    markup = "<img src=x onerror=alert(1)><b>" + "long" * 30
    table = pd.DataFrame({"text": [markup * 20] * 4, "<i>": markup})
    asker = cll_jax.Questioner(table, ["<b>" + "a" * 60, "</script><i>"], text_column="text")
    with cll_jax.LabellingPage(asker, "answers.csv", choose="random") as page:
        tab = visit(page.url, "=<b>", viewport={"width": 320, "height": 600}, has_touch=True)
        expect(tab.locator("#item dd")).to_have_text(markup)
        for name in ("Yes", "No", "Skip", "Undo"):
            expect(tab.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
        for target in (tab.get_by_role("combobox"), tab.get_by_role("option", name="</script><i>")):
            # Playwright cannot touch in Firefox.
            (target.tap if browser.browser_type.name == "chromium" else target.click)()
        expect(tab.locator("#count")).to_have_text("1")
        assert tab.locator("b, i, main img").count() == 0
        assert tab.locator("html").evaluate("page => page.scrollWidth") <= 320
    assert [(line["answer"], line["annotator"]) for line in on_disk()] == [
        ("</script><i>", "'=<b>")
    ]


def test_the_page_says_when_nothing_is_left(visit):
    asker = cll_jax.Questioner(pd.DataFrame({"mass": [1, 2]}), ["wren", "gull"])
    with cll_jax.LabellingPage(asker, "answers.csv", choose="audit") as page:
        tab = visit(page.url)
        for count in (1, 2):
            press(tab, "y", count)
        expect(tab.locator("#question")).to_have_text("Nothing is left to ask")
        expect(tab.get_by_role("button", name="Yes")).to_be_disabled()
        press(tab, "u", 1)
        expect(tab.get_by_role("button", name="Yes")).to_be_enabled()


def test_no_answer_is_lost_to_an_older_copy_or_a_deleted_sheet(page, visit, on_disk):
    tab, sheet = visit(page.url), Path("answers.csv")
    press(tab, "y", 1)
    older = sheet.read_bytes()
    press(tab, "n", 2)
    sheet.write_bytes(older)
    press(tab, "n", 3)
    sheet.unlink()
    press(tab, "y", 4)
    assert [line["answer"] for line in on_disk()] == ["yes", "no", "no", "yes"]


def test_a_double_click_on_a_class_answers_once_and_tab_does_not_lead_to_undo(page, visit, on_disk):
    tab = visit(page.url)
    tab.keyboard.type("/g")
    tab.get_by_role("option", name="goose").dblclick(delay=60)
    expect(tab.locator("#count")).to_have_text("1")
    tab.keyboard.press("Tab")
    expect(tab.get_by_role("button", name="Yes")).to_be_focused()
    assert [line["answer"] for line in on_disk()] == ["goose"]


def test_an_open_page_keeps_its_question_through_a_restart_and_follows_new_classes(
    questioner, visit
):
    with cll_jax.LabellingPage(questioner(), "answers.csv", choose="random") as page:
        tabs = [visit(page.url) for _ in range(3)]
        before = list(map(shown, tabs))
    expect(tabs[0].get_by_role("alert")).to_contain_text("If it then prints another address")
    with cll_jax.LabellingPage(questioner(), "answers.csv", choose="random"):
        for tab in tabs:
            expect(tab.get_by_role("alert")).to_be_hidden()
        assert list(map(shown, tabs)) == before
    with cll_jax.LabellingPage(questioner(["owl", "tit"]), "answers.csv", choose="random"):
        expect(tabs[0].locator("#missing li")).to_have_text(["owl", "tit"])


def test_a_wide_row_keeps_its_question_in_view_and_a_picture_can_be_enlarged(visit):
    Image.new("RGB", (2000, 1500), "teal").save("large.png")
    table = pd.DataFrame({"photo": ["large.png"] * 2} | {f"c{i}": [i, -i] for i in range(40)})
    asker = cll_jax.Questioner(table, ["wren", "gull"], image_column="photo")
    with cll_jax.LabellingPage(asker, "answers.csv", choose="random") as page:
        tab = visit(page.url, viewport={"width": 1000, "height": 500})
        tab.locator("#item dd").last.scroll_into_view_if_needed()
        expect(tab.locator("#question")).to_be_in_viewport(ratio=1)
        tab.locator("#item img").click()
        expect(tab.locator("#zoom img")).to_have_js_property("width", 2000)


def test_other_has_a_key_and_a_new_class_outlives_a_restart(questioner, visit, on_disk):
    with cll_jax.LabellingPage(asker := questioner(), "answers.csv", choose="random") as page:
        tab, second = visit(page.url), visit(page.url)
        press(tab, "o", 1)
        for name, count in (("<b>crow", 2), ("rook", 3)):
            tab.keyboard.type(f"/{name}")
            tab.keyboard.press("ArrowDown")
            press(tab, "Enter", count)
        press(tab, "u", 2)
        expect(second.locator("#found")).to_have_text("1 of 4")
        second.keyboard.type("/<b>crow")
        expect(second.get_by_role("option")).to_have_text(["<b>crow"])
    assert [line["answer"] for line in on_disk()] == ["other", "<b>crow"]
    classes = ["wren", "gull", "goose", "other", "<b>crow"]
    assert sorted(asker.classes) == sorted(classes)
    with cll_jax.LabellingPage(again := questioner(), "answers.csv", choose="random") as page:
        expect(visit(page.url).locator("#found")).to_have_text("1 of 4")
    # The row that was "other" may now be a crow.
    labels, row = again.labels, int(on_disk()[0]["id"][1:])
    assert set(labels.classes[labels.counts[row] == 0]) == {"other", "<b>crow"}


def test_a_group_of_other_rows_is_offered_and_named(visit, on_disk):
    truth = np.tile(["a", "b", "other"], 30)
    x = 6 * pd.get_dummies(truth) + np.random.default_rng(0).normal(0, 0.3, (90, 3))
    asker = cll_jax.Questioner(x.add_prefix("x"), ["a", "b"])
    asker.tell(pd.DataFrame({"id": asker.ids[:30], "answer": truth[:30]}))
    with cll_jax.LabellingPage(asker, "answers.csv", focus="a") as page:
        tab = visit(page.url)
        expect(tab.get_by_role("button", name="See them")).to_be_visible()
        tab.keyboard.press("g")
        boxes = tab.get_by_role("dialog").get_by_role("checkbox")
        boxes.first.uncheck()
        named = boxes.count() - 1
        tab.get_by_label("The name of the class").fill("young")
        tab.keyboard.press("Enter")
        expect(tab.locator("#count")).to_have_text(str(30 + named))
        expect(tab.locator("#found")).to_have_text("3 of 3")
        expect(tab.get_by_role("button", name="See them")).to_be_hidden()
    assert named >= 2 and [line["answer"] for line in on_disk()] == ["young"] * named
    assert set(truth[np.isin(asker.ids, [line["id"] for line in on_disk()])]) == {"other"}
