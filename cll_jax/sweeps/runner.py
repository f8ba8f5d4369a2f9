"""`cll_jax.sweep`: carrying out a whole grid of runs, from whatever its store already holds."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cll_jax import auto
from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, between, quietly
from cll_jax.inputs.encoders.devices import leave_room_for_encoders
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.records import Record, up_to_date
from cll_jax.sweeps.results import Restored, Results, Run
from cll_jax.sweeps.store import Chunk, FolderStore, MemoryStore, Store
from cll_jax.training import cluster
from cll_jax.training.hardware import Execution

# It is called with a run's id and settings, and with the figures of one of its epochs.
EpochCallback = Callable[[Record, Record], object]


def sweep(
    *,
    out: str | os.PathLike[str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    progress: OnProgress | None = None,
    on_epoch: EpochCallback | None = None,
    memory_gb: float | None = None,
    split_batch: bool | None = None,
    checkpoint_seconds: float = 30.0,
    evaluate_every: int = 1,
    **settings: object,
) -> Results:
    """Trains every combination of the settings on complementary labels.

    Each run draws labels for a labelled data set, trains on those alone, and is scored on the true
    test labels. The settings are the flags of `cll-jax run`, and a list multiplies into the sweep.
    A run depends only on its own settings, so it gives the same result alone and in any sweep.

    Beside names and files, `loss` takes a function, `method` a function or a `Method`, and `model`
    a Flax module of linen or NNX. `optimizer` takes one of optax, or a function from the rate to
    one, and `schedule` an optax schedule. `hyperparameters` maps names to values or their lists.
    `augment` takes a function from a key and one example to another.
    `transition`, `assume` and `noise` take [K, K] matrices whose rows sum to one, and `transition`
    and `noise` also [n, K, K], with a matrix for each training row. `noise` may be a function of
    any of `key`, `x`, `y`, `labels`, `num_classes` and `noise_rate`, which gives new labels or such
    matrices. `labels_file` and `human_labels` take an [n] or [n, m] array of class numbers, or an
    [n, K] mask. `dataset` takes a mapping with x_train, y_train, x_test and y_test, or a `Dataset`
    or `DatasetDict` of Hugging Face's `datasets`.

    Args:
        out: A folder for results.json and checkpoints. The same call resumes there, and reuses
            the runs that are finished. Without it, nothing is written.
        data_dir: A folder to search for the data before any download.
        progress: It is called with the share that is done and a line of text. With an `encoder`,
            the share is first that of the embedding.
        on_epoch: It is called after each epoch of each run with two dicts: the run's `id` and
            settings, and the epoch's figures under the names of `Run.history`. An epoch that is
            not scored has only `epoch`, `train_loss` and any `ascent_share`.
        memory_gb: The memory to plan for on each device. By default it is measured.
        split_batch: Whether each run's batch is split over the devices. By default it is split
            where that pays.
        checkpoint_seconds: The least time between two checkpoints, which follow whole epochs.
        evaluate_every: Score only every so many epochs, and each one of the last tenth.
        **settings: The data (`dataset`, `train_size`, `encoder`), the labels (`transition`,
            `noise`, `noise_rate`, `noise_pairs`, `candidate_rate`, `human_labels`,
            `labels_per_example`, `labels_file`, `seed`),
            what the learner is told (`assume`, `class_shares`, `label_shares`), the objective
            (`method`, `hyperparameters`, `loss`, `gce_q`, `sl_alpha`, `sl_a`, `beta`, `gamma`) and
            the training (`effort`, `protocol`, `model`, `epochs`, `batch_size`, `optimizer`,
            `learning_rate`, `schedule`, `weight_decay`, `precision`, `augment`,
            `validation_share`).

    Returns:
        The finished runs. Repeats are dropped, and a method and loss that do not fit are skipped
        with a note on the logger `cll_jax`.

    Raises:
        InputError: A setting cannot be used, or `out` holds runs that this sweep lacks.

    References:
        Ishiguro, Ishida and Sugiyama (2022), "Learning from Noisy Complementary Labels with Robust
        Loss Functions", whose Algorithm 1 and training are the defaults.

    Examples:
        >>> import cll_jax
        >>> results = cll_jax.sweep(
        ...     dataset="digits", model="linear", epochs=2, noise_rate=[0, 0.2], seed=[0, 1]
        ... )
        >>> [(run.noise_rate, run.seed) for run in results]
        [(0.0, 0), (0.0, 1), (0.2, 0), (0.2, 1)]
    """
    if not (on_epoch is None or callable(on_epoch)):
        raise InputError(f"on_epoch must be a function of a run and its figures, got {on_epoch!r}.")
    if settings.get("encoder"):
        leave_room_for_encoders()
    on_progress = quietly if progress is None else progress
    execution = Execution(memory_gb, split_batch, checkpoint_seconds, evaluate_every)
    folder = None if out is None else Path(out).expanduser()
    plan = Plan([settings], data_dir, execution, folder, is_stored=folder is not None)
    with open_sweep(plan, folder, on_progress) as opened:
        return opened.run(on_progress, on_epoch)


@contextlib.contextmanager
def open_sweep(
    plan: Plan, out: Path | None, on_embedding: OnProgress = quietly
) -> Iterator["Sweep"]:
    """Takes the folder for the plan, and finds what it already holds."""
    store = MemoryStore() if out is None else FolderStore(out)
    with store.locked():
        plan.embed(store, on_embedding)
        yield Sweep(plan, store)


class Sweep:
    """A plan with its finished runs and its `pending` chunks."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self._store = plan, store
        described = {spec.id: spec.described for spec in plan.specs.values()}
        chunks, records = store.claim(described, auto.VERSION)
        chunks = [chunk for chunk in chunks if set(chunk.ids) <= plan.specs.keys()]
        checkpointed = {identity for chunk in chunks for identity in chunk.ids}
        # A finished run stays finished even if its checkpoint has been deleted or damaged.
        self._finished = {
            record["id"]: Run(record, plan.specs[record["id"]], _lost_predictor)
            for record in records
            if record["id"] in plan.specs and record["id"] not in checkpointed
        }
        for chunk in chunks:
            if chunk.finished:
                self._collect(chunk)
        self.pending = [chunk for chunk in chunks if not chunk.finished]
        self.pending += plan.chunks(without=checkpointed | self._finished.keys())

    def run(
        self, on_progress: OnProgress = quietly, on_epoch: EpochCallback | None = None
    ) -> Results:
        """Trains the pending chunks. results.json is rewritten as each one finishes."""
        plan, total = self.plan, len(self.plan.specs)

        def report(identity: str, figures: Record) -> None:
            if on_epoch is not None and cluster.is_leader():
                on_epoch({"id": identity, **plan.specs[identity].described}, figures)

        costs = [plan.flops(chunk) for chunk in self.pending]
        for index, chunk in enumerate(self.pending):
            if index:
                self._publish()
            prefix = f"{len(self._finished)}/{total} runs done, " if total > len(chunk.ids) else ""
            stage = stage_of(on_progress, costs, index, prefix)
            plan.kind(chunk).train(chunk, plan.settings(chunk), self._store, stage, report)
            self._collect(chunk)
        return self._publish()

    def _collect(self, chunk: Chunk) -> None:
        for index, identity in enumerate(chunk.ids):
            self._finished[identity] = self._finished_run(chunk, index)

    def _finished_run(self, chunk: Chunk, index: int) -> Run:
        spec, store = self.plan.specs[chunk.ids[index]], self._store
        figures = spec.kind.figures(spec.settings, chunk.outcomes[index])
        seconds = round(chunk.seconds / len(chunk.ids), 3)
        record = up_to_date({"id": spec.id, **spec.described, "seconds": seconds, **figures})

        # The weights are read back on demand, so a long sweep does not pile them up.
        def load() -> Restored:
            arrays = store.arrays(chunk)
            predictor = spec.kind.predictor(spec.settings, arrays, index)
            state = functools.partial(spec.kind.method_state, spec.settings, arrays, index)
            return Restored(predictor, spec.kind.stored_inputs(arrays), state)

        return Run(record, spec, load)

    def _publish(self) -> Results:
        finished = self._finished
        runs = [finished[identity] for identity in self.plan.specs if identity in finished]
        self._store.publish([run.record for run in runs])
        return Results(runs)


def stage_of(
    on_progress: OnProgress, costs: Sequence[float], index: int, prefix: str
) -> OnProgress:
    """The callback for one of several pieces of work, whose texts it gives a prefix."""
    total = sum(costs) or 1.0
    stage = between(on_progress, sum(costs[:index]) / total, sum(costs[: index + 1]) / total)
    return lambda share, text: stage(share, prefix + text)


def _lost_predictor() -> Restored:
    raise InputError(
        "This run's checkpoint is gone, so only its figures remain. "
        "Train it in another folder to get its parameters back."
    )
