import pytest

from cll_jax import InputError, read_table
from experiments import predict_cost


@pytest.mark.parametrize("kind", predict_cost.KINDS)
def test_a_file_has_21_columns_and_every_copy_of_its_rows(tmp_path, kind):
    table = predict_cost.made_up_table(kind, 5, seed=0)
    predict_cost.write_copies(tmp_path / "data.csv", table, 3)
    frame = read_table(tmp_path / "data.csv")
    assert frame.shape == (15, 21) and frame["not"].tolist() == table["not"].tolist() * 3


def test_the_named_checkout_is_measured_and_a_failure_gives_no_figure(tmp_path):
    (package := tmp_path / "old" / "cll_jax").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text(
        "import sys; b'x' * 50_000_000; sys.exit(int(sys.argv[1]))"
    )
    seconds, megabytes = predict_cost.measure(package.parent, tmp_path, "0")
    assert seconds > 0 and 50 < megabytes < 50_000
    with pytest.raises(InputError, match="failed"):
        predict_cost.measure(package.parent, tmp_path, "2")
