import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError
from cll_jax.labels.descriptions import class_texts, read_descriptions


def test_every_form_gives_the_same_descriptions_in_order(tmp_path):
    expected = {"spam": "Unwanted mail", "bill": ""}
    (tmp_path / "d.csv").write_text(
        "Our classes\n\nLabel;Description\nspam ;Unwanted mail\nbill;\n"
    )
    frame = pd.DataFrame({"class": ["spam", "bill"], "description": ["Unwanted mail", None]})
    for source in (expected, pd.Series(expected), frame, tmp_path / "d.csv"):
        assert list(read_descriptions(source).items()) == list(expected.items())


def test_a_class_without_a_description_is_described_by_its_name():
    classes = np.array(["lost_card", "Spam", "bill"])
    assert class_texts(classes, {"spam": "Ads", "bill": ""}) == ["lost card", "Ads", "bill"]
    with pytest.raises(InputError, match=r"'spom' in class_descriptions .* Did you mean 'Spam'"):
        class_texts(classes, {"spom": "Ads"})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["a", "b"], "must be a mapping"),
        (pd.DataFrame({"class": ["a"]}), "no column 'description'"),
        (pd.DataFrame({"class": ["a", "a "], "description": "x"}), "described again in row 1"),
        ({"": "x"}, "has no class"),
    ],
)
def test_bad_descriptions_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_descriptions(source)
