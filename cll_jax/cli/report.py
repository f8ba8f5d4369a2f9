"""`cll-jax report`: tables and plots from the results of a sweep."""

from pathlib import Path

from cll_jax.cli.shared.flags import Values
from cll_jax.cli.shared.sweeps import criterion, show_report
from cll_jax.sweeps.records import read_results
from cll_jax.sweeps.report.sweep_report import SweepReport


def main(values: Values) -> None:
    source = Path(values["dir"]).expanduser()
    records = read_results(source)
    report = SweepReport(
        records, None, values["all_rates"], criterion(values), values["best_epoch"]
    )
    beside_source = source if source.is_dir() else source.parent
    show_report(report, Path(values["out"] or beside_source).expanduser())
