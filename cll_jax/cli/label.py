"""`cll-jax label`: serves the labelling page, and prints the command that learns from it."""

import contextlib
import sys
import threading
import webbrowser

from cll_jax._base import checks
from cll_jax._base.notices import counted
from cll_jax.cli.shared import console, own_data, questions, signals
from cll_jax.cli.shared.flags import Values
from cll_jax.cli.usage import DEFAULT_SHEET
from cll_jax.questions.page.server import LabellingPage
from cll_jax.questions.page.sheet import check_sheet_name
from cll_jax.questions.rounds import AUDIT, CHOICES


def main(values: Values) -> None:
    *earlier, sheet = values["answers"] or [DEFAULT_SHEET]
    values = values | {"answers": earlier}
    choose = checks.choice(CHOICES)("--choose", values["choose"])
    check_sheet_name(sheet)
    own_data.check_writable(sheet, *own_data.input_files(values))

    with contextlib.ExitStack() as stack:
        with console.progress() as update:
            table, questioner, found = questions.open_job(values, update)
            page = LabellingPage(
                questioner,
                sheet,
                choose=choose,
                focus=values["focus"],
                show=values["show"] or (),
                host=values["host"],
                port=values["port"],
                trusted_hosts=values["trusted_hosts"] or (),
            )
            stack.enter_context(page)
        if choose == AUDIT and values["model_file"]:
            command = questions.evaluate_command(values, sheet)
        else:
            command = questions.fit_command(found, [sheet])
        next_step = console.printable(f"The answers are saved in {sheet}. Next:\n  {command}")
        stack.enter_context(signals.advising(next_step))

        rows, answers = len(questioner.ids), questioner.progress.answers
        print(f"Read {counted(rows, 'row')} from {table.path}, and {counted(answers, 'answer')}.")
        _announce(page, values["browser"])
        page.wait()
        print(next_step)


def _announce(page: LabellingPage, opens_browser: bool | None) -> None:
    own, *others = page.urls
    print(f"\nOpen this address, and answer:\n  {own}")
    if others:
        print("From another machine (the connection is not encrypted):", *others, sep="\n  ")
    print("\nStop with Ctrl-C at any time. The same command goes on where it was.", flush=True)
    if sys.stdout.isatty() if opens_browser is None else opens_browser:
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[own], daemon=True).start()
