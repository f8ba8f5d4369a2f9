"""Columns that are easily misread."""

import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from cll_jax import InputError, InputWarning
from cll_jax._base.notices import quietly
from cll_jax.inputs.column_guessing import suggested_flag
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.encoders import choice, tfidf
from cll_jax.inputs.encoders.pictures import Pixels, opaque, squares
from cll_jax.inputs.pixels import PixelPreprocessor
from cll_jax.inputs.preprocessing import fit_preprocessor, without_bad_pictures

pytestmark = pytest.mark.filterwarnings("ignore::cll_jax.InputWarning")
GENERATOR = np.random.default_rng(0)


def read(training, later):
    preprocessor, _ = fit_preprocessor(pd.DataFrame({"x": training}))
    return preprocessor.transform(pd.DataFrame({"x": later}))[np.arange(len(later))]


def test_a_counter_is_no_input_and_a_sorted_measurement_is():
    rising = 1000 + GENERATOR.integers(1, 9, 200).cumsum()
    prices = np.sort(GENERATOR.lognormal(11, 0.6, 200).astype(int))
    table = pd.DataFrame({"ticket_no": GENERATOR.permutation(rising), "n": rising, "price": prices})
    kinds = [column.kind for column in fit_preprocessor(table)[0].columns]
    assert kinds == ["left out", "left out", "number"]


def test_a_cold_day_is_no_code():
    inputs = read(GENERATOR.uniform(12, 40, 100), [-10, -9, -5, -1.5, -1, 12])[:, 0]
    assert (np.diff(inputs) > 0).all()


def test_a_bound_is_its_number_and_its_side():
    inputs = read(["<8", ">92", *map(str, np.linspace(8, 92, 30))], ["<8", "8", "92", "> 92"])
    assert inputs[0, 0] == inputs[1, 0] < inputs[2, 0] == inputs[3, 0]
    assert inputs[:, -1].tolist() == [-1, 0, 0, 1]
    assert read(["<=50K", ">50K"] * 5, [">50K"]).tolist() == [[0, 1]]


@pytest.mark.parametrize("form", ["25/03/{:02}", "25-Mar-{:02}"])
def test_years_of_two_digits_stay_in_order(form):
    born = [form.format(year % 100) for year in range(1940, 2006)]
    assert (np.diff(read(born, [born[1], born[15], born[40], born[-2]])[:, 0]) > 0).all()
    with pytest.raises(InputError, match="fill a whole century"):
        read([form.format(year) for year in range(100)], born)


def test_free_text_is_embedded_even_if_each_text_occurs_twice():
    texts = [f"please send parcel {i} to desk {i % 7}" for i in range(60)] * 2
    preprocessor, _ = fit_preprocessor(pd.DataFrame({"text": texts}), encoder="tfidf")
    assert [(column.kind, column.categories) for column in preprocessor.columns] == [("text", ())]
    assert suggested_flag(pd.Series([f"注文{i}番が届きません" for i in range(30)])) == "text_column"


@pytest.mark.parametrize("word", ["مُحَمَّد", "שָׁלוֹם", "می\u200cروم", "ශ්\u200dරී", "हिन्दी", "猫"])
def test_tfidf_keeps_a_word_whole(word):
    assert sorted(tfidf._terms(f"a {word}, b")) == ["a", "b", unicodedata.normalize("NFKC", word)]


def test_the_language_of_texts_is_told():
    assert not choice._are_foreign(
        ["Where is my card?", "café table, oak", "USB-C cable 2m"] + ["it is"] * 4
    )
    for text in ("¿Dónde está mi tarjeta?", "Wo ist meine Karte", "カードはどこ", "где карта"):
        assert choice._are_foreign([text, "Where is my card?"])


def test_a_light_drawing_on_nothing_is_visible():
    for colour, behind in (("white", (0, 0, 0)), ("navy", (255, 255, 255))):
        drawing = Image.new("RGBA", (20, 20))
        ImageDraw.Draw(drawing).line([(0, 10), (20, 10)], colour, 3)
        assert opaque(drawing).getpixel((0, 0)) == behind != opaque(drawing).getpixel((10, 10))


def test_a_long_picture_is_seen_from_end_to_end():
    stripes = np.repeat(np.array([0, 100, 200], np.uint8), 8)[None, :, None].repeat(8, 0)
    assert squares(Pixels(stripes, 0, 255), 8, True)[:, 4, 4, 0].tolist() == [0, 100, 200]


def test_pictures_packed_in_a_table_are_read():
    def packed(colour):
        file = io.BytesIO()
        Image.new("RGB", (16, 16), colour).save(file, "PNG")
        return {"bytes": file.getvalue(), "path": None}

    table = pd.DataFrame({"image": [packed("red"), packed("blue")]})
    _, inputs = PixelPreprocessor.fit(table, {"image": "image"}, quietly)
    assert inputs[[0, 1]][:, 0, 0].tolist() == [[1, 0, 0], [0, 0, 1]]
    assert suggested_flag(table["image"]) == "image_column"


def test_a_picture_that_cannot_be_read_sets_only_its_row_aside(tmp_path):
    Image.new("RGB", (4, 4)).save(good := tmp_path / "good.png")
    files = pd.Series([good, tmp_path / "gone.png", good])
    with pytest.warns(InputWarning, match=r"gone.png' \(row 1\) is missing\nTheir rows are set"):
        rest, is_sound = without_bad_pictures(files, ColumnKinds(), np.array([0]), quietly)
    assert is_sound.tolist() == rest.notna().tolist() == [True, False, True]
    assert without_bad_pictures(files, ColumnKinds(), np.array([1]), quietly)[0] is files
