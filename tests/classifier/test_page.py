from html.parser import HTMLParser

import numpy as np

from cll_jax.classifier.assessment import assess
from cll_jax.classifier.page import render_page
from cll_jax.inputs.columns import Column
from cll_jax.labels.reading import read_marks

NAMES = ["<script>alert(1)</script>", 'a" onload="x', "R&D"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_has_every_part_and_users_text_stays_text():
    marks = read_marks(4, [NAMES[i] for i in (0, 1, 1, 1)], classes=NAMES)
    report = assess(np.array([[0.9, 0.1, 0]] * 4), marks, (1 - np.eye(3)) / 2, "<b>model")
    columns, cells = [Column("<img src=x>", "number", "<i>")], {0: {"<u>": "<a href=x>"}}
    page = Page(render_page(report, "</title><svg>", columns, cells))
    assert not page.tags & {"script", "img", "svg", "a", "b", "i", "u", "link"}
    assert not page.attributes & {"src", "href", "onload"}
    wanted = [*NAMES, f"not {NAMES[0]}", "<a href=x>", "<img src=x>", report.assumption]
    assert set(wanted + report.warnings) <= set(page.texts)
    start = page.texts.index("25%")
    assert page.texts[start : start + 3] == ["25%", "75%", "0%"]
    assert "90%" in page.texts
