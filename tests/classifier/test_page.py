import dataclasses
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError, write_report
from cll_jax.classifier.assessment import assess
from cll_jax.classifier.figures import (
    ClassEstimate,
    ColumnEffect,
    Confusion,
    Estimate,
    Source,
    Threshold,
)
from cll_jax.inputs.columns import Column
from cll_jax.labels.statements import Labels

NAMES = ["<script>alert(1)</script>", 'a" onload="x', "R&D {{ 6 * 7 }}"]


class Page(HTMLParser):
    """The tags, attributes, texts and table rows of a page."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self.rows = set(), set(), set(), [[]]
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_endtag(self, tag):
        if tag in ("tr", "h2", "p", "h1"):
            self.rows.append([])

    def handle_data(self, text):
        if text.strip():
            self.texts.add(text)
            self.rows[-1].append(text)


def report_on(classes, not_labels, known=None):
    """The report on a model that gives the first class a probability of 0.9."""
    size = len(classes)
    labels = Labels.from_counts(np.array(classes), np.eye(size)[not_labels], known)
    probabilities = np.tile(0.9 * np.eye(size)[0], (len(labels), 1))
    return assess(probabilities, labels, (1 - np.eye(size)) / (size - 1), "<b>model")


def test_the_page_has_every_part_and_users_text_stays_text(tmp_path):
    report = report_on(NAMES, [1, 0, 1, 1], known=np.array([0, -1, 2, -1]))
    data = pd.DataFrame({"<u>": ["", "<a href=x>", "", ""], "n": 7, "f": 0.5})
    data["cut"] = pd.Series(["\ud83d" + "x" * 200] * 4, dtype=object)
    write_report(
        path := tmp_path / "report.html",
        report,
        data,
        title="</title><svg>",
        columns=[Column("<img src=x>", "number", "<i>")],
        place=lambda row: f"<s>line {row + 2}",
    )
    page = Page(path)
    assert not page.tags & {"script", "img", "svg", "a", "b", "i", "u", "s", "link"}
    assert not page.attributes & {"src", "href", "onload"}
    assert {"</title><svg>", "<b>model", report.assumption, *report.warnings} <= page.texts
    for row in (
        [NAMES[1], "0", "0", "3", "75.0%"],
        [NAMES[0], "4", "25%", "75%", "0%"],
        [NAMES[1], "0", "–", "–", "–"],
        ["label", "probability", "where", "<u>", "n", "f", "cut"],
        [f"not {NAMES[0]}", "90%", "<s>line 3", "<a href=x>", "7", "0.5", f"?{'x' * 78}…"],
        ["<img src=x>", "number", "<i>"],
    ):
        assert row in page.rows


def test_the_page_shows_thresholds_sources_and_columns_only_where_there_are_some(tmp_path):
    plain, path = report_on(NAMES, [1, 0, 1, 1]), tmp_path / "report.html"
    headings = {"Accuracy against coverage", "Sources", "Which columns matter", "Each class"}
    write_report(path, plain)
    assert not headings & Page(path).texts and "What to do next" in path.read_text("utf-8")
    accuracy = Estimate(0.8, 0.7, 0.9)
    full = dataclasses.replace(
        plain,
        accuracy=accuracy,
        thresholds=(Threshold(0, 1, accuracy), Threshold(0.9, 0.25, Estimate(1, 0.9496, 1))),
        sources=(Source(NAMES[0], 0.04, "answers", 0.5, True),),
        column_effects=(ColumnEffect(NAMES[0], 0.125),),
        class_estimates=(ClassEstimate(NAMES[0], accuracy, None),),
        confusions=(Confusion(NAMES[0], NAMES[1], 3, 4),),
    )
    write_report(path, full)
    page = Page(path)
    assert headings <= page.texts and "script" not in page.tags
    assert [NAMES[0], "80.0% (70.0% to 90.0%)", "–"] in page.rows
    assert [NAMES[0], NAMES[1], "3", "4"] in page.rows
    assert ["0.9", "25.0%", "100.0%", "94.9% to 100.0%"] in page.rows
    assert [NAMES[0], "answers", "50.0%", "4%", "spammer"] in page.rows
    assert [NAMES[0], "12.5%"] in page.rows


def test_the_heat_map_shows_the_forty_classes_that_are_named_most(tmp_path):
    write_report(path := tmp_path / "report.html", report_on(range(50), [0, *range(11, 50)]))
    rows = Page(path).rows
    assert ["predicted", "rows", *(f"not {name}" for name in (0, *range(11, 50)))] in rows
    assert ["not 0", "90%", "row 0"] in rows


def test_data_of_another_length_is_refused(tmp_path):
    with pytest.raises(InputError, match="data has 1 rows, but the report is on 2"):
        write_report(tmp_path / "report.html", report_on(NAMES, [0, 1]), pd.DataFrame({"a": [1]}))
