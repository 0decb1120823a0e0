import io
import shutil
import tarfile
import zipfile

import pytest

from workbench import WorkbenchError, limits
from workbench.features import reading, sources
from workbench.pipelines.inputs import loose_images


def contents(source):
    rows = sources.locate(str(source)).listing().entries.reverse()
    data = map(reading.read, reading.fetch(rows.select("file", "file_row").rows()))
    return dict(zip(rows.select("image_id", "split", "label").rows(), data, strict=True))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_like_its_folder(image_folder, tmp_path, kind):
    root = image_folder({"v1/train/café": 2, "v1/train/" + "long" * 30: 1, "v1/val": 1, "__MACOSX/v1": 1})
    (root / "v1/val.txt").write_text("0.png café\n", encoding="utf-8")
    (root / "v1/train/café/same.png").hardlink_to(root / "v1/train/café/0.png")
    archive = shutil.make_archive(tmp_path / "packed/photos", kind, root)
    assert contents(archive) == contents(root)
    assert ("v1/val/0.png", "validation", "café") in contents(archive)
    assert sources.locate(archive).name == "photos"
    assert len(list((tmp_path / "packed").iterdir())) == 1


def test_an_archive_is_added_shown_and_given_to_predict(ws, image_folder, tmp_path):
    root = image_folder({"cat": 3, "dog": 3})
    archive = shutil.make_archive(tmp_path / "packed", "gztar", root)
    assert ws.add(archive).classes == ["cat", "dog"]
    assert ws.images("packed", ["dog/2.png", "cat/0.png"])._repr_html_().count("data:image") == 2
    packed, loose = (loose_images.find([path]) for path in (tmp_path / "packed.tar.gz", root))
    assert packed["image_hash"].to_list() == loose["image_hash"].to_list()
    shutil.make_archive(tmp_path / "packed", "gztar", image_folder({"bird": 3}))
    assert ws.add(archive).classes == ["bird", "cat", "dog"]


def test_names_and_links_lead_nowhere_outside(tmp_path):
    (tmp_path / "private.png").write_bytes(b"private")
    with tarfile.open(tmp_path / "t.tar", "w") as archive:
        for name in ("../up.png", "/cat/1.png", "dog/../../up.png"):
            (member := tarfile.TarInfo(name)).size = 2
            archive.addfile(member, io.BytesIO(b"in"))
        link = tarfile.TarInfo("cat/link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.png")
        archive.addfile(link)
    assert contents(tmp_path / "t.tar") == {("cat/1.png", None, "cat"): b"in"}


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_bomb_and_a_cut_download_are_refused(image_folder, tmp_path, monkeypatch, kind):
    root = image_folder({"cat": 3})
    cut = tmp_path / shutil.make_archive(tmp_path / "cut", kind, root)
    cut.write_bytes(cut.read_bytes()[:2000])
    with pytest.raises(WorkbenchError, match="Can't read the archive"):
        contents(cut)
    monkeypatch.setattr(limits, "IMAGE_BYTES", 1 << 20)
    (root / "zeros.bin").write_bytes(bytes(8 << 20))
    with pytest.raises(WorkbenchError, match="100 times its size"):
        contents(shutil.make_archive(tmp_path / "bomb", kind, root))


def test_a_tar_file_cut_between_two_members_is_refused(image_folder, tmp_path):
    path = tmp_path / shutil.make_archive(tmp_path / "cut", "tar", image_folder({"cat": 3}))
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1].offset
    path.write_bytes(path.read_bytes()[:last])
    with pytest.raises(WorkbenchError, match="cut short"):
        contents(path)


def test_a_damaged_member_costs_only_itself(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        archive.writestr("a\\1.png", b"first")
        archive.writestr("a\\2.png", b"second")
    path.write_bytes(path.read_bytes().replace(b"first", b"burst"))
    rows = sources.locate(str(path)).listing().entries
    damaged, whole = reading.fetch(rows.select("file", "file_row").rows())
    assert (rows["image_id"].to_list(), whole) == (["a/1.png", "a/2.png"], b"second")
    assert isinstance(damaged, reading.Unavailable)
