import csv
import json
import urllib.error
import urllib.request
from pathlib import Path

import pandas as pd
import pytest

import cll_jax

CLASSES = ["wren", "gull", "goose"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def questioner():
    """Makes a questioner about twelve birds, with the ids b0 to b11."""

    def make(classes=CLASSES, **columns):
        masses = [0.01, 1.0, 4.0] * 4
        birds = pd.DataFrame({"id": [f"b{i}" for i in range(12)], "mass": masses} | columns)
        return cll_jax.Questioner(birds, classes)

    return make


@pytest.fixture
def on_disk():
    """Reads a sheet without any of the package's code."""

    def read(path="answers.csv", **dialect):
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file, **dialect))

    return read


@pytest.fixture
def client():
    return Client


class Client:
    """Speaks to a page's server as one open page does."""

    def __init__(self, url, seat="1", annotator=""):
        self.root, self.token = url.split("?token=")
        self.person = {"seat": seat, "annotator": annotator}

    def send(self, method, path, body=None, token=None, **headers):
        """Gives the status, the headers and the content, which is parsed if it is JSON."""
        request = urllib.request.Request(
            f"{self.root}{path}?token={self.token if token is None else token}",
            None if body is None else json.dumps(self.person | body).encode(),
            {"Content-Type": "application/json"} | headers,
            method=method,
        )
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            is_json = reply.headers.get_content_type() == "application/json"
            return reply.status, reply.headers, json.load(reply) if is_json else reply.read()

    def state(self):
        return self.send("POST", "api/hand", {})[2]

    def question(self):
        return self.state()["questions"][0]

    def answer(self, question, **said):
        fields = {name: question[name] for name in ("id", "class", "chosen")}
        return self.send("PUT", f"api/answers/{question['ticket']}", fields | said)
