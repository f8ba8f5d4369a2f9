"""The flags of `cll-jax check`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.setting_flags import add_setting_flags

SETTINGS = ("transition", "assume", "noise", "noise_rate", "noise_pairs", "gce_q", "class_shares")


def flags() -> Flags:
    command = Flags(
        "cll-jax check [flags]",
        "Says which theorems hold when labels are drawn from T = transition · noise and the\n"
        "learner assumes T̂, or where their conditions fail. The flags are those of `cll-jax run`,\n"
        "with one value each.",
    )
    command.add("loss", "mae, cce, wmae, gce, sl, mse or module:function.", "mae")
    add_setting_flags(command, SETTINGS, sweeps=False)
    command.add("seed", "Decides the matrix `random`, as it does in a run. Default: 0.")
    command.add("num_classes", "K. Default: that of a matrix file, or else 10.", kind=int)
    return command
