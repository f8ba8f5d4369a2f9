"""The page's addresses, as a Flask application. Each one needs the token and a known Host."""

import io
import logging
import secrets
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path

import flask
import pandas as pd
from werkzeug.exceptions import HTTPException, SecurityError

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax.inputs.column_guessing import suggested_flag
from cll_jax.inputs.column_kinds import IGNORED, header_of
from cll_jax.inputs.encoders.pictures import find_picture, open_picture
from cll_jax.labels import sheets
from cll_jax.labels.fingerprints import FINGERPRINT
from cll_jax.labels.vocabulary import OTHER
from cll_jax.questions.page.dealer import Dealer, DealtQuestion, UnfitAnswerError
from cll_jax.questions.pool import Pool
from cll_jax.questions.questioner import Questioner
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text, bare, fold, is_packed_picture, tidy

# Nobody reads more values than this for one answer.
_MOST_VALUES = 60
_LONGEST_SIDE = 2400
_JPEG_QUALITY = 92
# This many rows show what kind of cells a column holds.
_SAMPLE_ROWS = 1000

_ANSWERS = ("yes", "no", "skip")
_LONGEST_NAME = 60
_STALLED = "The latest answers hardly improved the model, so more may not help."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_log = logging.getLogger(__name__)


class Display:
    """Shows some columns of a questioner's rows.

    Args:
        pool: The rows. Pictures' names are relative to their file, if they came from one.
        show: The columns, in order. By default all that are not ids, labels or ignored.
    """

    def __init__(self, pool: Pool, show: Sequence[Hashable]) -> None:
        table = pool.x
        if isinstance(table, pd.Series):
            table = table.to_frame("item" if table.name is None else table.name)
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                "The page cannot show an array. Give the Questioner a DataFrame, or a list of "
                "texts or of pictures' files."
            )
        declared = pool.kinds.resolve(table) if table is pool.x else {}
        kinds = {name: declared.get(as_text(name)) for name in table}
        shown = header_of(table).require(show) or [
            name for name in table if kinds[name] != IGNORED and name not in pool.labels.columns
        ]
        by_kind: dict[str, list[Hashable]] = {"image": [], "text": [], "value": []}
        for name in shown:
            by_kind[_kind(table[name], kinds[name])].append(name)
        self._table, self._style = table, style_of(table)
        self._pictures, self._texts, self._values = by_kind.values()

    def row(self, position: int) -> dict[str, object]:
        """The row as JSON data. A picture is an address, and its file's name is never sent."""

        def cells(columns: Sequence[Hashable]) -> list[dict[str, str]]:
            return [
                {"column": as_text(name), "text": self._text(position, name)} for name in columns
            ]

        return {
            "pictures": [
                {"column": as_text(name), "path": f"pictures/{position}/{index}"}
                for index, name in enumerate(self._pictures)
                if self._text(position, name) or is_packed_picture(self._table[name].iloc[position])
            ],
            "texts": [cell for cell in cells(self._texts) if cell["text"]],
            "values": cells(self._values[:_MOST_VALUES]),
            "more": len(self._values[_MOST_VALUES:]),
        }

    def picture(self, position: int, index: int) -> bytes:
        """The row's picture of that index, upright and as a JPEG, which every browser shows."""
        path = None
        if position < len(self._table) and index < len(self._pictures):
            path = find_picture(self._table[self._pictures[index]].iloc[position], self._style)
        if path is None:
            raise InputError("is missing")
        image, _ = open_picture(path, _LONGEST_SIDE // 2)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
        return encoded.getvalue()

    def _text(self, position: int, column: Hashable) -> str:
        return as_text(self._table[column].iloc[position]).strip()


def _kind(cells: pd.Series, declared: str | None) -> str:
    """Whether a column is shown as "image", "text" or "value", even if the model ignores it."""
    kind = declared
    if declared in (None, IGNORED):
        kind = (suggested_flag(cells.iloc[:_SAMPLE_ROWS]) or "").removesuffix("_column")
    return kind if kind in ("image", "text") else "value"


def create_app(
    questioner: Questioner,
    dealer: Dealer,
    display: Display,
    *,
    sheet: Path,
    token: str,
    hosts: Sequence[str],
) -> flask.Flask:
    """Makes the application. `sheet` is only named on the page."""
    app = flask.Flask(__name__, template_folder="static")
    app.config["TRUSTED_HOSTS"] = list(hosts)
    _add_guards(app, token)

    def state(top_up: bool) -> dict[str, object]:
        seat = _field("seat")
        hand = dealer.hand(seat, _annotator(), top_up)
        classes = _classes(questioner)
        job, group = digest(classes), dealer.group()
        return {
            "job": job,
            # Someone may have added a class since this page last heard.
            "classes": None if _body().get("job") == job else classes,
            "questions": list(map(shown, hand)),
            "group": [shown(each) | {FINGERPRINT: each.line[FINGERPRINT]} for each in group],
            "others": dealer.others(seat),
            **_progress(questioner),
        }

    def shown(question: DealtQuestion) -> dict[str, object]:
        return {
            "ticket": question.ticket,
            "id": as_text(questioner.ids[question.row]),
            "class": question.name,
            "chosen": question.chosen,
            "row": display.row(question.row),
        }

    @app.get("/")
    def page() -> str:
        return flask.render_template(
            "index.html",
            title=Path(style_of(questioner.table).source or "Labelling").name,
            sheet=sheet.name,
            longest_name=_LONGEST_NAME,
            token=token,
        )

    @app.post("/api/hand")
    def hand() -> dict[str, object]:
        return state(top_up=True)

    @app.put("/api/answers/<string(length=13):ticket>")
    def answer(ticket: str) -> dict[str, object]:
        named = _field("named") if "named" in _body() else None
        line = {
            "id": _field("id"),
            "class": _field("class"),
            "answer": "" if named else _field("answer", _ANSWERS),
            sheets.ANNOTATOR: _annotator(),
            sheets.CHOSEN: _field("chosen"),
            FINGERPRINT: as_text(_body().get(FINGERPRINT)),
        }
        seen = _body().get("seen")
        may_add = _body().get("adds") is True
        dealer.answer(ticket, line, named, may_add, seen if isinstance(seen, int) else None)
        # The next question is already in the hand, so this reply need not wait for a new one.
        return state(top_up=False)

    @app.delete("/api/answers/<ticket>")
    def undo(ticket: str) -> dict[str, object]:
        dealer.undo(ticket, _field("seat"))
        return state(top_up=False)

    @app.post("/api/leave/<seat>")
    def leave(seat: str) -> dict[str, object]:
        dealer.leave(seat)
        return {}

    @app.get("/pictures/<int:row>/<int:index>")
    def picture(row: int, index: int) -> flask.Response:
        try:
            return flask.Response(display.picture(row, index), mimetype="image/jpeg")
        except InputError as error:
            flask.abort(404, f"The picture {error}.")

    return app


def _add_guards(app: flask.Flask, token: str) -> None:
    """Checks each request's token, and words every failure for the person at the page."""

    @app.before_request
    def check_token() -> None:
        if not secrets.compare_digest(flask.request.args.get("token", "").encode(), token.encode()):
            flask.abort(403, "Open the whole address that the command printed, with its token.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[dict[str, str], int]:
        hint = " To allow that name, give --trusted_hosts." * isinstance(error, SecurityError)
        return {"error": f"{error.description}{hint}"}, error.code or 500

    @app.errorhandler(InputError)
    def failed(error: InputError) -> tuple[dict[str, str], int]:
        _log.warning("%s", error)
        # The page gives up after 422, and otherwise tries again, as a full disk may be emptied.
        return {"error": str(error)}, 422 if isinstance(error, UnfitAnswerError) else 503


def _body() -> dict[str, object]:
    body = flask.request.get_json()
    return body if isinstance(body, dict) else {}


def _field(name: str, choices: Collection[str] = ()) -> str:
    value = _body().get(name)
    if not isinstance(value, str) or (choices and value not in choices):
        flask.abort(422, f"{name} must be {' or '.join(choices) or 'a text'}.")
    return value


def _annotator() -> str:
    return "".join(filter(str.isprintable, tidy(_field("annotator"))))[:_LONGEST_NAME]


def _classes(questioner: Questioner) -> list[dict[str, str]]:
    pool = questioner._pool
    names = list(map(as_text, pool.labels.classes))
    titles = [name.replace("_", " ").strip() for name in names]
    if "" in titles or len(set(titles)) < len(titles):
        titles = names
    return [
        {"name": name, "title": title, "description": "" if bare(text) == bare(name) else text}
        for name, title, text in zip(names, titles, pool.texts, strict=True)
        if fold(name) != OTHER
    ]


def _progress(questioner: Questioner) -> dict[str, object]:
    progress = questioner.progress
    accuracy = progress.accuracy and {
        end: float(getattr(progress.accuracy, end)) for end in ("value", "low", "high")
    }
    return {
        "answers": int(progress.answers),
        "accuracy": accuracy,
        "audits": int(progress.audits),
        "precision": [[as_text(name), each.in_brief] for name, each in progress.precision.items()],
        "missing": [as_text(name) for name in progress.missing_classes],
        "advice": _STALLED if progress.stalled else "",
    }
