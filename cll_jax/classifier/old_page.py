"""The report as one HTML page, with no script and nothing to fetch."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cll_jax.classifier.assessment import Report
from cll_jax.inputs.columns import Column
from cll_jax.tables.names import as_text

_HEAT_MAP_CLASSES = 40
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin: 2rem 0 .3rem }
p { margin: .4rem 0 .8rem } .scroll { overflow-x: auto } table { border-collapse: collapse }
th, td { padding: .25rem .7rem; text-align: left; border-bottom: 1px solid #dde2e8 }
.warning { background: #fff3e0; border-left: 4px solid #d55e00; padding: .6rem 1rem }
.number { text-align: right; font-variant-numeric: tabular-nums }
.bar { background: #0072b2; height: .8rem } .small { font-size: .8rem; white-space: nowrap }
.heat td, .heat thead th { text-align: center } .heat td { border: 1px solid #fff }
.heat td, .heat th { font-size: .85rem; padding: .4rem .5rem }
"""


class _Markup(str):
    """HTML that this module made. Every other value is escaped."""


def render_page(
    report: Report,
    title: str,
    columns: Sequence[Column] = (),
    examples: Mapping[int, Mapping[str, Any]] | None = None,
) -> str:
    """The page. `examples` gives the cells to show for each suspect's row."""
    body = [
        _tag("h1", title),
        *(_tag("p", text, class_="warning") for text in report.warnings),
        _table((), ([_tag("th", heading), text] for heading, text in report.findings())),
        _tag("h2", "What this rests on"),
        _tag("p", report.assumption),
        _tag(
            "p",
            "Each row is judged by a model that was trained without it. A prediction that equals "
            "its row's label is a mistake of the model or of the label, and the two cannot be told "
            "apart. So each bound blames one of them for all.",
        ),
        *_label_counts(report),
        *_heat_map(report),
        *_suspects(report, examples or {}),
    ]
    if columns:
        rows = ([column.name, column.kind, column.note] for column in columns)
        body += [_tag("h2", "Columns"), _table(["column", "read as", ""], rows)]
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"{_tag('title', title)}<style>{_STYLE}</style>"
    )
    content = "\n".join(body)
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{content}\n</body></html>\n'
    )


def _label_counts(report: Report) -> list[_Markup]:
    total, most = max(sum(report.label_counts), 1), max(*report.label_counts, 1)
    rows = [
        [
            name,
            _number(f"{known:,}"),
            _number(f"{count:,}"),
            _number(f"{count / total:.1%}"),
            _tag("td", _tag("div", class_="bar", style=f"width: {14 * count / most:.1f}rem")),
        ]
        for name, count, known in zip(
            report.classes, report.label_counts, report.known_counts, strict=True
        )
    ]
    header = ["class", "known to be it", "ruled out", "share", ""]
    return [_tag("h2", "Label counts"), _table(header, rows)]


def _heat_map(report: Report) -> list[_Markup]:
    shown = np.sort(np.argsort(report.label_counts, kind="stable")[::-1][:_HEAT_MAP_CLASSES])
    matrix = np.array(report.matrix)[np.ix_(shown, shown)]
    names = [report.classes[index] for index in shown]

    def cell(share: float) -> _Markup:
        # Twice the even share is darkest, so one class of two rows cannot wash out the rest.
        depth = min(1, share * (len(report.classes) - 1) / 2)
        colour = f"background: hsl(202, 75%, {98 - 68 * depth:.0f}%)"
        return _tag("td", f"{share:.0%}", style=colour + ("; color: #fff" if depth > 0.7 else ""))

    rows = (
        [_tag("th", name), f"{report.prediction_counts[index]:,}"]
        + ([*map(cell, shares)] if shares.any() else ["–"] * len(names))
        for index, name, shares in zip(shown, names, matrix, strict=True)
    )
    text = (
        "Each row shows which labels the rows predicted as that class got. Random labels and a "
        "good model give an empty diagonal and even colour elsewhere, except in a class "
        "with few rows."
    )
    if len(names) < len(report.classes):
        text += f" These are the {len(names)} classes that are named most."
    header = ["predicted", "rows", *(f"not {as_text(name)}" for name in names)]
    return [
        _tag("h2", "Estimated transition matrix"),
        _tag("p", text),
        _table(header, rows, "heat"),
    ]


def _suspects(report: Report, examples: Mapping[int, Mapping[str, Any]]) -> list[_Markup]:
    heading = _tag("h2", "Labels most likely to be wrong")
    if not report.suspects:
        return [heading, _tag("p", "None: no prediction equals a label of its row.")]
    cells = [examples.get(suspect.row, {"row": suspect.row}) for suspect in report.suspects]
    rows = (
        [f"not {as_text(suspect.label)}", _number(f"{suspect.probability:.0%}")]
        + [as_text(cell)[:80] for cell in own.values()]
        for suspect, own in zip(report.suspects, cells, strict=True)
    )
    text = "The model gives these rows the very class that their label rules out. Check them first."
    return [heading, _tag("p", text), _table(["label", "probability", *cells[0]], rows, "small")]


def _table(header: Sequence[Any], rows: Iterable[Sequence[Any]], kind: str = "") -> _Markup:
    def row(cells: Sequence[Any], tag: str) -> _Markup:
        return _tag("tr", *(c if isinstance(c, _Markup) else _tag(tag, c) for c in cells))

    head = [_tag("thead", row(header, "th"))] if header else []
    body = _tag("tbody", *(row(cells, "td") for cells in rows))
    return _tag("div", _tag("table", *head, body, class_=kind), class_="scroll")


def _number(text: str) -> _Markup:
    return _tag("td", text, class_="number")


def _tag(name: str, *children: Any, **attributes: str) -> _Markup:
    inner = "".join(c if isinstance(c, _Markup) else html.escape(as_text(c)) for c in children)
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(v)}"' for key, v in attributes.items() if v)
    return _Markup(f"<{name}{pairs}>{inner}</{name}>")
