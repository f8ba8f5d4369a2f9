import pytest
import threadpoolctl

from cll_jax._base.threads import across_cores


def blas_threads(_=None):
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_results_come_in_the_order_of_the_items():
    assert across_cores(lambda number: number**2, range(20)) == [n * n for n in range(20)]


def test_blas_has_one_thread_meanwhile_and_its_own_again_after_a_failure():
    before = blas_threads()
    assert across_cores(blas_threads, range(2)) == [{1}, {1}]
    with pytest.raises(ZeroDivisionError):
        across_cores(lambda number: 1 / number, range(2))
    assert blas_threads() == before
