"""fedsim replaces and removes a file only while it is as fedsim wrote it."""

import shutil

import pytest

from fedsim.core.errors import InputError
from fedsim.results import layout, owned
from tests.support import ROOT


def test_its_own_file_is_replaced_and_removed_wherever_the_folder_goes(tmp_path):
    for text in ("one", "two"):
        owned.write_text(tmp_path / "a/x y.csv", text)
    file = shutil.copytree(tmp_path / "a", tmp_path / "b") / "x y.csv"
    owned.write_text(file, "three")
    assert file.read_text() == "three"
    owned.remove([file])
    assert [path.name for path in file.parent.iterdir()] == [layout.MANIFEST]


def _edited(path):
    owned.write_text(path, "fedsim's")
    path.write_text("mine")


def _linked(path):
    owned.write_text(path, "mine")
    path.symlink_to(path.rename(path.with_name("target")))


@pytest.mark.parametrize(
    ("plant", "message"),
    [(lambda path: path.write_text("mine"), "did not write it"), (_edited, "was changed since"), (_linked, "link")],
)
def test_anything_else_stays(tmp_path, plant, message):
    plant(file := tmp_path / "summary.csv")
    with pytest.raises(InputError, match=message):
        owned.write_text(file, "new")
    owned.remove([file])
    assert file.read_text() == "mine"
    file.unlink()
    owned.write_text(file, "the advice works")


def test_a_file_in_a_folders_place_is_refused(tmp_path):
    (tmp_path / "figures").touch()
    with pytest.raises(InputError, match="figures is in the way"):
        owned.check([tmp_path / "figures/a/b.pdf"])


def test_a_kill_between_the_list_and_the_file_leaves_the_file_fedsims(tmp_path):
    owned.write_text(file := tmp_path / "a", "old")
    owned.write_text(file, "new")
    file.write_text("old")
    with (tmp_path / layout.MANIFEST).open("a") as manifest:
        manifest.write("\n12ab")
    owned.write_text(file, "newer")
    owned.remove([file])
    assert not file.exists()


def test_the_first_releases_files_give_way_but_are_not_lost(tmp_path):
    out = shutil.copytree(ROOT / "tests/fixtures/format1/out", tmp_path / "out")
    owned.check(path for path in out.rglob("*") if path.is_file())
    edited = (out / "summary.csv").read_text() + "a note"
    (out / "summary.csv").write_text(edited)
    for text in ("one", "two"):
        owned.write_text(out / "summary.csv", text)
    assert [path.read_text() for path in out.glob("*.bak*")] == [edited]
