"""A checked grid of runs on one data set, and how it is cut into chunks."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from cll_jax._base.digests import digest
from cll_jax._base.notices import OnProgress
from cll_jax.datasets import Dataset, load_dataset
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.sweeps.grid import check_grid, expand
from cll_jax.sweeps.kinds import AutoRuns, DeepRuns, EpochRuns, RunKind
from cll_jax.sweeps.labelling import Labelling
from cll_jax.sweeps.settings import Grid, Settings, parse_grid
from cll_jax.sweeps.store import Chunk, FolderStore, Store
from cll_jax.training import cluster
from cll_jax.training.hardware import Execution


class Plan:
    """The runs of one or more grids of settings, all on the data set that the first names.

    If the folder `out` has runs with an encoder from the Hub, they fix its commit.

    Attributes:
        specs: The runs by id, in the order of the lists.
        id: A hash of all the runs.
    """

    def __init__(
        self,
        grids: Sequence[Mapping[str, object]],
        data_dir: str | os.PathLike[str] | None = None,
        execution: Execution | None = None,
        out: Path | None = None,
        is_stored: bool = True,
    ) -> None:
        parsed = [parse_grid(settings) for settings in grids]
        for grid in parsed:
            check_grid(grid)
        self._simulation = simulation = Labelling(_load(parsed[0], data_dir, out))
        execution = execution or Execution()
        self.epoch_runs = EpochRuns(simulation, execution, is_stored)
        self._deep_runs = DeepRuns(simulation, execution)
        self.kinds: dict[type[RunKind], RunKind] = {
            AutoRuns: AutoRuns(simulation, execution),
            EpochRuns: self.epoch_runs,
            DeepRuns: self._deep_runs,
        }
        self.specs = {
            spec.id: spec for grid in parsed for spec in expand(grid, simulation, self.kinds)
        }
        self.id = digest(list(self.specs))
        cluster.check_agreement(self.id)

    @property
    def dataset(self) -> Dataset:
        return self._simulation.dataset

    def embed(self, store: Store, on_progress: OnProgress) -> None:
        """Fills in an encoder's features, in the precision of the runs that the store holds.

        The precision is no part of a run's id, so the same command resumes on any machine.
        """
        dataset = self.dataset
        if not isinstance(dataset, EmbeddedDataset):
            return
        precision = cluster.on_leader(lambda: store.encoder_precision() or dataset.best_precision())
        self._simulation.dataset = dataset.filled(precision, on_progress)
        for spec in self.specs.values():
            spec.described["encoder_precision"] = precision

    def chunks(self, without: Collection[str] = ()) -> list[Chunk]:
        """The runs, less some ids, in the groups that train together."""
        wanted = [spec for spec in self.specs.values() if spec.id not in without]
        chunks = []
        for kind in self.kinds.values():
            chunks += kind.chunks({spec.id: spec.settings for spec in wanted if spec.kind is kind})
        return chunks

    def kind(self, chunk: Chunk) -> RunKind:
        """The kind of a chunk's runs."""
        return self.specs[chunk.ids[0]].kind

    def settings(self, chunk: Chunk) -> list[Settings]:
        """The settings of each of a chunk's runs."""
        return [self.specs[identity].settings for identity in chunk.ids]

    def flops(self, chunk: Chunk) -> float:
        """Roughly the arithmetic that a chunk has left."""
        return self.kind(chunk).flops(chunk, self.settings(chunk))

    def with_steps(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        """The chunks whose length is known beforehand, so that their time can be estimated."""
        return [chunk for chunk in chunks if self.kind(chunk) is not self.kinds[AutoRuns]]

    def estimate_seconds(self, chunks: Iterable[Chunk]) -> float:
        """The time left for the chunks `with_steps`, from timing a few of those steps."""
        timed = [(chunk, self.settings(chunk)) for chunk in chunks]
        return sum(
            kind.estimate_seconds([pair for pair in timed if self.kind(pair[0]) is kind])
            for kind in (self.epoch_runs, self._deep_runs)
        )


def _load(grid: Grid, data_dir: str | os.PathLike[str] | None, out: Path | None) -> Dataset:
    """The grid's data set. An encoder's features are still blank."""
    first = Settings(**{name: values[0] for name, values in grid.items()})
    dataset = load_dataset(first.dataset, data_dir).head(first.train_size)
    if first.encoder is None:
        return dataset
    commit = FolderStore(out).encoder_commit(first.encoder) if out else None
    return EmbeddedDataset.blank(dataset, first.encoder, commit)
