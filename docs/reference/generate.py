"""A MkDocs hook that fills in the reference pages from the code.

`<!-- commands -->` becomes every command with its flags, and `<!-- public names of a, b -->`
becomes the docstrings of the names in `cll_jax` that its packages `a` and `b` define.
"""

import html
import inspect
import re

import cll_jax
from cll_jax.cli.main import COMMANDS
from cll_jax.cli.usage import flags_of


def on_page_markdown(markdown: str, **_: object) -> str:
    markdown = re.sub("<!-- commands -->", lambda _: "\n".join(map(_command, COMMANDS)), markdown)
    return re.sub("<!-- public names of (.*) -->", lambda match: _names(match[1]), markdown)


def _names(packages: str) -> str:
    """The directives that make mkdocstrings render each name, in the order of `packages`."""
    values = {name: getattr(cll_jax, name) for name in cll_jax.__all__}
    return "\n\n".join(
        f"::: cll_jax.{name}"
        for package in packages.split(", ")
        for name, value in values.items()
        if not inspect.ismodule(value) and value.__module__.split(".")[1] == package
    )


def _command(name: str) -> str:
    flags = flags_of(name)
    rows = [f"| `--{flag}` | {_literal(text)} |" for flag, text in flags.descriptions.items()]
    heading = [f"## cll-jax {name}", f"```\n{flags.usage}\n```", _literal(flags.summary)]
    return "\n\n".join([*heading, "\n".join(["| flag | meaning |", "| --- | --- |", *rows, ""])])


def _literal(text: str) -> str:
    """Help text as Markdown, in which only `code` keeps a special meaning."""
    parts = re.split("(`[^`]*`)", text)
    parts[::2] = [re.sub(r"[*|\[\]]", r"\\\g<0>", html.escape(part)) for part in parts[::2]]
    return "".join(parts)
