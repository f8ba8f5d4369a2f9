"""The uses of a run's seed. Stored runs resume only while these numbers stay as they are."""

FOR_LABELS, FOR_SPLIT, FOR_MATRIX, FOR_LEARNER, FOR_NOISE = range(5)
