"""The flags of `cll-jax run`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_execution_flags
from cll_jax.cli.usage.setting_flags import add_setting_flags
from cll_jax.sweeps.settings import OPTIONS


def flags() -> Flags:
    command = Flags(
        "cll-jax run [flags]",
        "Draws complementary labels for a labelled data set, trains on those alone, and scores\n"
        "on the true test labels. A flag marked * takes a comma list, and the lists multiply into\n"
        "a sweep. In a checkout, `python -m experiments.run` is the same command.",
    )
    add_setting_flags(command, OPTIONS, sweeps=True)
    command.add(
        "out",
        "The folder for results and checkpoints. The same command resumes there, and reuses the "
        "runs that are finished. Default: runs/DATASET-HASH.",
    )
    command.add(
        "on_epoch",
        "module:function, which is called after each epoch with the run's settings and the epoch's "
        "figures.",
    )
    add_execution_flags(command)
    return command
