"""`cll-jax simulate --questions`: plays rounds of chosen questions, and plots what they reach."""

from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path
from cll_jax.cli.shared import console, questions, runtime, tables
from cll_jax.cli.shared.flags import Values
from cll_jax.labels.statements import Labels
from cll_jax.questions.simulation import simulate_questions

_PLOT_FORMATS = (".png", ".pdf", ".svg")
_SETTINGS = ("per_round", "noise_rate", "annotators", "seed")
_INPUT_FLAGS = ("id_column", "class_descriptions", "encoder", *questions.COLUMN_FLAGS)


def _check_plot(values: Values) -> Path:
    """Refuses, before any work, a plot that could not be written."""
    if Path(values["plot"]).suffix.lower() not in _PLOT_FORMATS:
        raise InputError(f"--plot must be a .png, .pdf or .svg file, got {values['plot']}.")
    return tables.check_output(values["plot"], values["data"])


def play(values: Values, frame: pd.DataFrame, truth: Labels) -> pd.DataFrame:
    """Prints and plots the accuracy after each round, and gives the sheet of chosen questions."""
    plot = _check_plot(values)
    arguments: Values = {name: values[name] for name in _SETTINGS}
    arguments |= {name: values[name] or None for name in _INPUT_FLAGS}
    runtime.start_jax()
    with console.progress() as update:
        job = simulate_questions(
            frame,
            [truth.classes[label] if label >= 0 else None for label in truth.known],
            values["questions"],
            on_progress=lambda share: update(share, "asking"),
            on_embedding=update,
            **arguments,
        )
    with atomic_path(plot) as temporary:
        job.plot().savefig(temporary, dpi=130, format=plot.suffix[1:].lower())
    lines = [[f"{n:,}", *(f"{a:.1%}" for a in rest)] for n, *rest in job.accuracy.itertuples()]
    print(f"The quick model's accuracy on {len(job.held_out):,} rows that were never asked about:")
    console.print_table(["questions", "chosen", "random", "full labels"], lines, text_columns=0)
    print(f"\nThe plot is in {plot}.")
    return job.sheet
