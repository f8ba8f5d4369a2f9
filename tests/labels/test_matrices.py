import numpy as np
import pytest
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.labels.matrices import libcll_matrix, named_matrix

T = [[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]]
PLAIN = "0,0.7,0.3\n0.4,0,0.6\n0.5,0.5,0\n"


@pytest.mark.filterwarnings("ignore:.*is read as Windows-1252")
@pytest.mark.parametrize(
    "contents",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", ";").replace(".", ",").encode(),
        PLAIN.replace(",", "  ").encode(),
        f"Human labels,,\n,,\ncat,dog,eel\n{PLAIN}\n,,\n".encode(),
        f"0,1,2\n{PLAIN}".encode(),
        b'"a" "b" "c"\n"a" 0 0.7 0.3\n"b" 0.4 0 0.6\n"c" 0.5 0.5 0\n',
        f"# a comment\n{PLAIN}".encode(),
        b"class,c,b,a\na,0.3,0.7,0\nb,0.6,0,0.4\nc,0,0.5,0.5\n",
        b",0,1,2\n0,0,0.7,0.3\n1,0.4,0,0.6\n2,0.5,0.5,0\n",
        ",a,b,é\na,0%,70%,30%\nb,2/5,0,3/5\né,.5,5e-1,0\n".encode("cp1252"),
    ],
)
def test_a_matrix_as_people_save_it(tmp_path, contents):
    (tmp_path / "t.csv").write_bytes(contents)
    assert_allclose(named_matrix(str(tmp_path / "t.csv"), 3, None), T)


def test_a_spreadsheet_error_is_not_taken_for_a_comment(tmp_path):
    (tmp_path / "t.csv").write_text("#DIV/0!" + PLAIN[1:])
    with pytest.raises(cll.InputError, match="'#DIV/0!' in row 0"):
        named_matrix(str(tmp_path / "t.csv"), 3, None)


def test_libclls_strong_matrix_has_its_first_row():
    a, b, c = 0.25, 0.08, 0.01 / 3
    assert_allclose(libcll_matrix("strong")[0], [0, c, b, b, c, a, a, a, c, b])
    assert_allclose(np.sort(named_matrix("weak", 10, None))[:, 1::3], [[0.25 / 3, 0.1, 0.15]] * 10)


def test_a_real_matrix(real_data):
    human = named_matrix(str(real_data("cl_labels/clcifar10_human_transition.csv")), 10, None)
    assert np.diag(human).mean() == pytest.approx(0.0393, abs=1e-4)
