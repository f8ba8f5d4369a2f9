import numpy as np

from cll_jax.training.jobs import Job, StepsJob

ROWS = np.arange(100, 110)


def test_an_epoch_holds_every_row_and_tops_up_its_last_batch():
    job = Job(3, None, ROWS, ROWS[:0], np.array([0.1, 0.2]))
    epoch = job.epoch(1, batch_size=4)
    order = epoch.rows.ravel()
    assert (epoch.rows.shape, job.steps_in(1, 4)) == ((3, 4), 3)
    assert epoch.number == 1
    assert sorted(order[:10]) == list(ROWS)
    assert list(order[10:]) == list(order[:2])


def test_rounds_cut_whole_passes_into_the_steps_asked_for():
    job = StepsJob(3, None, ROWS, steps=7, round_steps=3, learning_rates=np.ones(3))
    rounds = [job.epoch(index, batch_size=4) for index in range(3)]
    assert [job.steps_in(index, 4) for index in range(3)] == [3, 3, 1]
    # Rounds of 12 rows start at rows 0, 12 and 24, so in passes 0, 1 and 2.
    assert [each.number for each in rounds] == [0, 1, 2]
    passes = np.concatenate([each.rows.ravel() for each in rounds])[:30].reshape(3, 10)
    assert (np.sort(passes) == ROWS).all()
    assert len({tuple(order) for order in passes}) == 3
