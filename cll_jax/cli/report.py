"""`cll-jax report`."""

from collections.abc import Sequence
from pathlib import Path

from cll_jax.cli.shared import console
from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.records import Record, read_results
from cll_jax.sweeps.report.comparison_formats import as_grid
from cll_jax.sweeps.report.sweep_report import write_report


def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax report DIR [flags]",
        "Makes a table in Markdown, LaTeX and CSV, curves by epoch and a plot against the noise\n"
        "rate from the results.json in DIR, or else from all those below it.",
        positional=["dir"],
    )
    flags.add("out", "The folder to write to. Default: DIR.")
    flags.add(
        "all_rates", "Show every learning rate, not the one that validation picks.", False, bool
    )
    values = flags.parse(arguments)
    source = Path(values["dir"]).expanduser()
    records = read_results(source)
    beside = source if source.is_dir() else source.parent
    show_report(records, Path(values["out"] or beside).expanduser(), None, values["all_rates"])


def show_report(
    records: Sequence[Record], folder: Path, paper: str | None, all_rates: bool = False
) -> None:
    """Writes the report and prints its table, with a star for bold."""
    comparison, caption, files = write_report(records, folder, paper, all_rates)
    header, *rows = as_grid(comparison, str, "*{}".format)
    console.print_table(header, rows, len(comparison.row_settings))
    print(caption.replace("Bold marks", "A star marks"))
    print(f"Wrote {', '.join(files)} in {folder}.")
