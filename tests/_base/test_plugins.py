import sys

import pytest

from cll_jax._base.plugins import import_object


@pytest.mark.parametrize("already_on_path", [False, True])
def test_a_module_in_the_current_folder_is_found_and_the_path_is_left_as_it_was(
    already_on_path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    if already_on_path:
        monkeypatch.syspath_prepend(tmp_path)
    name = f"plugin_{already_on_path}"
    (tmp_path / f"{name}.py").write_text("answer = 42")
    before = list(sys.path)
    assert import_object(f"{name}:answer") == 42
    assert sys.path == before
