"""The page's server, over a socket on this machine."""

import concurrent.futures
import io
import os
import re
import shlex
import signal
import socket
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cll_jax
from cll_jax.labels.mentions import QuestionKey
from cll_jax.questions.page.server import host_names


@pytest.fixture
def page(questioner):
    with cll_jax.LabellingPage(questioner(), "answers.csv", choose="random") as page:
        yield page


def test_every_address_needs_the_token_and_a_known_host(page, client, on_disk):
    person = client(page.url)
    question = person.question()
    assert page.urls == [page.url] and page.url.startswith("http://127.0.0.1:")
    requests = [
        ("GET", ""),
        ("GET", "static/page.js"),
        ("GET", "pictures/0/0"),
        ("POST", "api/hand", {}),
        ("PUT", f"api/answers/{question['ticket']}", question | {"answer": "yes"}),
    ]
    for request in requests:
        for token in ("", person.token[:-1], "%C3%A9"):
            assert person.send(*request, token=token)[0] == 403
        status, _, reply = person.send(*request, Host="other.test")
        assert status == 400 and "--trusted_hosts" in reply["error"]
    assert on_disk() == []
    assert person.send("GET", "", Host="localhost:1234")[0] == 200


def test_further_names_can_be_trusted(questioner, client):
    options = {"choose": "random", "trusted_hosts": "Labels.test"}
    with cll_jax.LabellingPage(questioner(), "answers.csv", **options) as page:
        assert client(page.url).send("GET", "", Host="labels.test")[0] == 200
    names = host_names("0.0.0.0")
    assert names[0] == "127.0.0.1" and socket.gethostname().lower() in names


def test_the_page_loads_only_its_own_files_and_keeps_class_names_as_text(questioner, client):
    asker = questioner(["</script><b>", "{{ 7 * 7 }}"])
    with cll_jax.LabellingPage(asker, "answers.csv", choose="random") as page:
        _, headers, html = (person := client(page.url)).send("GET", "")
        assert "default-src 'self'" in headers["Content-Security-Policy"]
        assert b"<b>" not in html and b"49" not in re.sub(rb'="[^"]*"', b"", html)
        paths = re.findall(r'(?:src|href)="([^"?]*)', html.decode())
        assert {person.send("GET", path)[0] for path in paths} == {200}


@pytest.mark.parametrize(
    "wrong",
    [{"id": "b99"}, {"class": "owl"}, {"answer": "maybe"}, {"named": "owl"}, {"chosen": "x"}],
)
def test_an_answer_that_fit_could_not_read_is_refused(wrong, page, client, on_disk):
    person = client(page.url)
    question = person.question() | {"ticket": "t000000000000"}
    assert person.answer(question, **{"answer": "no"} | wrong)[0] == 422
    assert on_disk() == []


def test_people_who_answer_at_once_each_get_their_own_questions(page, client, on_disk):
    def work(seat):
        person = client(page.url, seat, f" desk\n{seat} ")
        for _ in range(4):
            question = person.question()
            assert {person.answer(question, answer="no")[0] for _ in range(2)} == {200}

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(work, "123"))
    lines = pd.DataFrame(on_disk())
    assert lines["annotator"].value_counts().to_dict() == {f"desk {seat}": 4 for seat in "123"}
    assert not lines.duplicated(["id", "class"]).any()


def test_questions_keep_coming_while_the_model_is_refitted(questioner, client):
    asker, has_begun, may_end = questioner(), threading.Event(), threading.Event()
    with cll_jax.LabellingPage(asker, "answers.csv") as page:
        asker.refit = lambda: (has_begun.set(), may_end.wait(60))
        person = client(page.url)
        person.answer(person.question(), named="wren")
        assert has_begun.wait(60)
        _, _, state = person.answer(person.question(), named="gull")
        may_end.set()
    assert (state["answers"], state["missing"], state["accuracy"]) == (2, ["goose"], None)
    assert state["questions"][0]["chosen"] == "informative"


def test_the_accuracy_is_that_of_the_audits(questioner, client):
    keys = [QuestionKey(questioner()._pool.quick_mark, turn) for turn in range(10)]
    lines = [f"b{row},wren,{'yes' if row < 8 else 'no'},audit,{keys[row]}" for row in range(10)]
    Path("answers.csv").write_text("\n".join(["id,class,answer,chosen,question_key", *lines]))
    with cll_jax.LabellingPage(questioner(), "answers.csv", choose="random") as page:
        state = client(page.url).state()
    # These are the Clopper-Pearson ends for 8 of 10.
    expected = {"value": 0.8, "low": 0.444, "high": 0.975}
    assert (state["accuracy"], state["audits"]) == (pytest.approx(expected, abs=0.001), 10)


def test_only_the_pictures_that_the_table_names_are_served_upright_and_as_jpeg(client):
    Path("photos").mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (3000, 1500), "red").save("photos/a.jpg", exif=turned)
    Image.new("RGB", (8, 4), "blue").save("photos/b.tiff")
    Path("photos/notes.png").write_text("This is no picture.")
    Path("photos/list.csv").write_text("file\na.jpg\nb.tiff\nnotes.png\ngone.png\n")
    asker = cll_jax.Questioner(cll_jax.read_table("photos/list.csv"), ["red", "blue"])
    with cll_jax.LabellingPage(asker, "answers.csv", choose="random") as page:
        person = client(page.url)
        assert re.fullmatch(r"pictures/\d/0", person.question()["row"]["pictures"][0]["path"])
        for row, size, colour in [(0, (1200, 2400), (255, 0, 0)), (1, (8, 4), (0, 0, 255))]:
            image = Image.open(io.BytesIO(person.send("GET", f"pictures/{row}/0")[2]))
            assert (image.format, image.size) == ("JPEG", size)
            assert image.getpixel((1, 1)) == pytest.approx(colour, abs=3)
        for path in ("2/0", "3/0", "4/0", "0/1", "-1/0", "a.jpg"):
            assert person.send("GET", f"pictures/{path}")[0] == 404


def test_ids_labels_and_ignored_columns_are_shown_only_on_request(client):
    table = pd.DataFrame({"id": [1, 2], "mass": [2.0, 2.0], "not": "wren", "truth": "gull"})
    labels = cll_jax.read_labels(table, not_column="not", classes=["wren", "gull", "goose"])
    asker = cll_jax.Questioner(table, labels=labels, ignore="truth")
    for show, column, text in [((), "mass", "2"), ("Truth", "truth", "gull")]:
        with cll_jax.LabellingPage(asker, "answers.csv", choose="random", show=show) as page:
            assert client(page.url).question()["row"]["values"] == [
                {"column": column, "text": text}
            ]


def test_a_sheet_keeps_its_address_unless_the_port_is_taken(questioner):
    def url(sheet="answers.csv", **options):
        with cll_jax.LabellingPage(questioner(), sheet, choose="random", **options) as page:
            return page.url

    first = url()
    assert url() == first and url("other.csv").split("=")[1] not in first
    port = int(re.search(r":(\d+)/", first)[1])
    with socket.create_server(("127.0.0.1", port)):
        with pytest.raises(cll_jax.InputError, match=f"Cannot listen on port {port}"):
            url(port=port)
        assert url() != first


def test_what_cannot_be_served_is_refused(questioner):
    array = cll_jax.Questioner(np.eye(3), ["a", "b"])
    for asker, options, message in [
        (array, {}, "cannot show an array"),
        (questioner(), {"port": 70000}, "port must be"),
        (questioner(), {"host": "127.0.0.1:80"}, "without a port"),
        (questioner(), {"show": "mas"}, "Did you mean 'mass'"),
    ]:
        with pytest.raises(cll_jax.InputError, match=message):
            cll_jax.LabellingPage(asker, "answers.csv", **options)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--answers=birds.csv", "would overwrite birds.csv"),
        ("--answers=a.csv,./a.csv", "would overwrite a.csv"),
        ("--answers=a.xlsx", ".csv or .tsv"),
        ("--choose=best", "informative"),
    ],
)
def test_the_command_refuses_bad_flags_before_it_writes(flag, message, cli):
    Path("birds.csv").write_text("mass\n1\n2\n")
    status, _, errors = cli("label", "birds.csv", "--classes=a,b", flag)
    assert (status, os.listdir()) == (2, ["birds.csv"]) and message in errors


def test_the_command_goes_on_from_its_sheet_and_ends_with_the_fit_command(
    spawn, client, on_disk, beside_examples
):
    Path("answers.csv").write_text("id,class,answer\n1001,refund,no\n")
    process = spawn("-m", "cll_jax", "label", "examples/tickets.csv", "--classes=refund,invoice")
    url = next(line.strip() for line in process.stdout if "http://" in line)
    question = (person := client(url)).question()
    tickets = {line["id"]: line["text"] for line in on_disk("examples/tickets.csv")}
    assert question["row"]["texts"] == [{"column": "text", "text": tickets[question["id"]]}]
    assert person.answer(question, answer="yes")[2]["answers"] == 2
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 130 and len(on_disk()) == 2
    assert shlex.split(errors.splitlines()[-1]) == [
        *["cll-jax", "fit", "examples/tickets.csv", "--answers=answers.csv"],
        *["--classes=refund,invoice", "--text_column=text"],
    ]


def test_the_command_reads_every_sheet_and_saves_in_the_last(cli, client, on_disk, monkeypatch):
    Path("birds.csv").write_text("mass\n1\n2\n3\n")
    Path("old.csv").write_text(old := "id,class,answer\nrow-1,wren,no\n")

    def answer_one(page):
        (person := client(page.url)).answer(person.question(), answer="yes")

    monkeypatch.setattr(cll_jax.LabellingPage, "wait", answer_one)
    flags = ["--answers=old.csv,new.csv", "--classes=wren,gull"]
    status, output, _ = cli("label", "birds.csv", "--choose=random", *flags)
    assert status == 0 and "3 rows from birds.csv, and 1 answer." in output
    assert output.endswith(f"cll-jax fit birds.csv {' '.join(flags)}\n")
    assert (Path("old.csv").read_text(), len(on_disk("new.csv"))) == (old, 1)
