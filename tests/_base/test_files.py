import errno
import os

import filelock
import pytest

from cll_jax._base import files
from cll_jax._base.errors import InputError


def test_a_disk_without_locks_gets_a_marker_whose_name_a_refusal_gives(tmp_path, monkeypatch):
    def refuse(lock, **_):
        (tmp_path / ".lock").touch()
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    lock = files.take_lock(tmp_path / ".lock", "It is taken.")
    with pytest.raises(InputError, match=r"It is taken\. If .* delete .*\.lock"):
        files.take_lock(tmp_path / ".lock", "It is taken.")
    lock.release()
    files.take_lock(tmp_path / ".lock", "It is taken.").release()


@pytest.mark.parametrize("refusals", [2, 9])
def test_a_file_that_is_held_open_is_tried_again_and_then_named(tmp_path, monkeypatch, refusals):
    def replace(source, target, left=iter(range(refusals)), real=os.replace):  # noqa: B008
        if next(left, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        real(source, target)

    (path := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(os, "replace", replace)
    if refusals > 3:
        with pytest.raises(InputError, match="open in another program, close it"):
            files.write_text(path, "new")
    else:
        files.write_text(path, "new")
    assert path.read_text() == ("old" if refusals > 3 else "new")
