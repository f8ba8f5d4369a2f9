"""The flags of `cll-jax report`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_criterion_flag


def flags() -> Flags:
    command = Flags(
        "cll-jax report DIR [flags]",
        "Makes a table in Markdown, LaTeX and CSV, curves by epoch and a plot against the noise\n"
        "rate. It reads the results.json in DIR, or else all those below it. DIR may also name\n"
        "one such file.",
        positional=["dir"],
    )
    command.add("out", "The folder to write to. Default: DIR.")
    command.add(
        "all_rates", "Show every learning rate, not the one that validation picks.", False, bool
    )
    command.add(
        "best_epoch", "Report the epoch that validation picks, not the last one.", False, bool
    )
    add_criterion_flag(command)
    return command
