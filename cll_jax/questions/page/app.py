"""The page's addresses, as a Flask application. Each one needs the token and a known Host."""

import logging
import secrets
from collections.abc import Collection, Sequence
from pathlib import Path

import flask
from werkzeug.exceptions import HTTPException, SecurityError

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax.labels import sheets
from cll_jax.questions.page.dealer import Dealer, UnfitAnswerError
from cll_jax.questions.page.display import Display
from cll_jax.questions.questioner import Questioner
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text, bare, tidy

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
    # A page that has outlived its classes loads itself again.
    job = digest(_classes(questioner))

    def state(top_up: bool) -> dict[str, object]:
        seat = _field("seat")
        hand = dealer.hand(seat, _annotator(), top_up)
        questions = [
            {
                "ticket": question.ticket,
                "id": as_text(questioner.ids[question.row]),
                "class": question.name,
                "chosen": question.chosen,
                "row": display.row(question.row),
            }
            for question in hand
        ]
        others = dealer.others(seat)
        return {"job": job, "questions": questions, "others": others, **_progress(questioner)}

    @app.get("/")
    def page() -> str:
        return flask.render_template(
            "index.html",
            title=Path(style_of(questioner.table).source or "Labelling").name,
            sheet=sheet.name,
            classes=_classes(questioner),
            longest_name=_LONGEST_NAME,
            token=token,
            job=job,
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
        }
        dealer.answer(ticket, line, named)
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
    names = list(map(as_text, questioner.classes))
    titles = [name.replace("_", " ").strip() for name in names]
    if "" in titles or len(set(titles)) < len(titles):
        titles = names
    return [
        {"name": name, "title": title, "description": "" if bare(text) == bare(name) else text}
        for name, title, text in zip(names, titles, questioner.descriptions, strict=True)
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
        "missing": list(map(as_text, progress.missing_classes)),
        "advice": _STALLED if progress.stalled else "",
    }
