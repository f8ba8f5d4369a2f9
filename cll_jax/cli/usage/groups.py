"""Groups of flags that several commands take."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.training.protocols import CRITERIA


def add_reading_flags(flags: Flags) -> None:
    """Adds the flags that say how to read DATA. `shared.tables.open_table` acts on them."""
    flags.add("sheet", "The sheet of a workbook; else the first with the columns.")
    flags.add("encoding", "The encoding of a text file, such as cp1250; else detected.")
    flags.add("decimal", "The decimal mark, . or , where the file leaves it open (1,234).")
    flags.add("date_order", "dmy or mdy, where the file leaves it open (01/02/2024).")


def add_criterion_flag(flags: Flags) -> None:
    """Adds the flag that `shared.sweeps.criterion` reads."""
    flags.add(
        "choose_by",
        f"The validation figure that picks each learning rate: {', '.join(CRITERIA)}. "
        "Default: the protocol's.",
    )


def add_execution_flags(flags: Flags) -> None:
    """Adds the flags that say where a sweep runs. `shared.runtime.running` acts on them."""
    flags.add("data_dir", "A folder to search before any download; also CLL_JAX_DATA.")
    flags.add("checkpoint_seconds", "The least time between checkpoints.", 30.0, float)
    flags.add(
        "evaluate_every",
        "Score every so many epochs, and all of the last tenth. This coarsens only the history and "
        "the best validation epoch.",
        1,
        int,
    )
    flags.add(
        "memory_gb",
        "The memory to plan for on each device. Default: 80% of what JAX holds of an accelerator's "
        "memory, or half of the host's.",
        kind=float,
    )
    flags.add(
        "split_batch",
        "Split each batch over the devices, or never with --nosplit_batch. Default: for a lone "
        "convolutional run.",
        kind=bool,
    )
    flags.add("coordinator", "HOST:PORT of process 0; found by itself under Slurm and Open MPI.")
    flags.add("num_processes", "How many processes take part.", kind=int)
    flags.add("process_id", "This process's number, from 0.", kind=int)
    flags.add("peer_timeout", "Seconds to wait for a process before giving up.", 120, int)
