"""Nothing is misread, and nothing is left out of a dataset without a word."""

import gzip
import io
import json
import lzma
import os
import random
import shutil
import struct
import tarfile
import unicodedata
import zlib

import numpy as np
import pytest
from conftest import ROOT, headrace
from handmade import checksum
from pipelines import numbers, pipeline_file, read, texts


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def said(tmp_path_factory):
    """The messages of a run that succeeds."""

    def run(reader, output, **arguments):
        ops = {"in": {"op": f"readers.{reader}", **arguments}}
        outputs = [f"in.{output}" if output else "in"]
        return headrace("run", pipeline_file(tmp_path_factory.mktemp("job"), ops, outputs)).stderr

    return run


def tar_of(members, form=tarfile.PAX_FORMAT):
    """A member is a name and its bytes, or a name and the type and target of a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form) as tar:
        for name, contents in members:
            info = tarfile.TarInfo(name)
            if isinstance(contents, tuple):
                info.type, info.linkname = contents
                tar.addfile(info)
            else:
                info.size = len(contents)
                tar.addfile(info, io.BytesIO(contents))
    return packed.getvalue()


def part(tag, *contents):
    return bytes([tag << 3 | 2, sum(map(len, contents))]) + b"".join(contents)


def ints(*values):
    return part(3, part(1, bytes(values)))


def features(tag=1, **named):
    return part(tag, *(part(1, part(1, k.encode()), part(2, v)) for k, v in named.items()))


def records(*messages):
    lengths = [struct.pack("<Q", len(message)) for message in messages]
    return b"".join(
        n + checksum(n) + m + checksum(m) for n, m in zip(lengths, messages, strict=True)
    )


def test_folders_give_every_image_and_name_the_rest(tmp_path, said):
    images = ["cat/1.jpg", "cat/2.JFIF", "dog/1.gif", "dog/2.jpe"]
    put(tmp_path, [*images, "cat/._1.jpg", ".DS_Store", "dog/Thumbs.db", ".git/HEAD"])
    data, labels = read("file", ["data", "label"], file_root=tmp_path)
    assert (texts(data), numbers(labels)) == (images, [0, 0, 1, 1])
    assert "warning" not in said("file", "label", file_root=tmp_path)
    put(tmp_path, ["fox/1.heic", "cat/.3.jpg", ".22/1.jpg"])
    (tmp_path / "owl").symlink_to("unmounted")
    message = said("file", "label", file_root=tmp_path)
    for words in (
        "such as fox/1.heic",
        "cat/.3.jpg",
        ".22",
        "nowhere, such as owl",
        "sample, such as fox",
    ):
        assert words in message
    assert "heic" not in said("file", "label", file_root=tmp_path, file_filters="*.jpg")


def test_a_job_that_began_without_the_rarer_kinds_goes_on_without_them(tmp_path):
    root = put(tmp_path / "root", ["a/1.jpg", "a/2.jpg", "b/1.png"])
    path = pipeline_file(tmp_path, {"in": {"op": "readers.file", "file_root": root}}, ["in.label"])
    flags = ["--checkpoint", tmp_path / "saved", "--json"]
    headrace("run", path, *flags)
    put(root, ["b/2.gif"])
    for epochs in (2, 3):
        done = headrace("run", path, *flags, "--epochs", epochs)
        assert json.loads(done.stdout)["samples"] == 3
        assert "leaving out files of the rarer kinds" in done.stderr
    put(root, ["b/3.jpg"])
    assert "from 3 samples to 5" in headrace("run", path, *flags, "--epochs", 4, status=1).stderr


def test_a_checkpoint_that_counted_a_metadata_member_resumes_at_its_place(tmp_path):
    """Release 0.1 found 13 samples in this shard, and wrote the fixture after a step of 8."""
    members = [(f"{number}.cls", b"%d" % number) for number in range(12)]
    members.append(("__meta__/count.cls", b"12"))
    shard, saved = tmp_path / "a.tar", tmp_path / "saved"
    fixture = ROOT / "tests" / "fixtures" / "checkpoint-v1-tar-metadata.bin"
    shutil.copy(fixture, saved)
    shard.write_bytes(tar_of(members[1:]))
    arguments = {"paths": shard, "ext": "cls"}
    assert "dataset changed" in read(
        "webdataset", [""], "--checkpoint", saved, status=1, **arguments
    )
    shard.write_bytes(tar_of(members))
    assert numbers(read("webdataset", [""], "--checkpoint", saved, **arguments)[0]) == [
        8,
        9,
        10,
        11,
    ]
    shutil.copy(fixture, saved)
    path = pipeline_file(tmp_path, {"in": {"op": "readers.webdataset", **arguments}}, ["in"])
    assert "found 13 samples" in headrace("run", path, "--checkpoint", saved).stderr


def test_a_preview_gives_way_among_pairs(tmp_path, said):
    put(tmp_path, ["i/a.jpg", "i/a.gif", "i/b.jpg", "i/demo.gif", "m/a.png", "m/b.gif"])
    roots = [tmp_path / "i", tmp_path / "m"]
    images, masks = read("paired", ["image", "mask"], file_roots=roots)
    assert (texts(images), texts(masks)) == (["i/a.jpg", "i/b.jpg"], ["m/a.png", "m/b.gif"])
    message = said("paired", "image", file_roots=roots)
    assert "i/a.gif" in message and "i/demo.gif" in message


@pytest.mark.parametrize(
    "other", ["CAFÉ au lait", "café  au lait.", unicodedata.normalize("NFD", "café au lait")]
)
def test_alike_class_names_get_a_warning(tmp_path, said, other):
    root = put(tmp_path / "root", ["café au lait/1.jpg", f"{other}/1.jpg", "cafe au lait/1.jpg"])
    assert "1 class name(s) differ" in said("file", "label", file_root=root)
    (tmp_path / "a.csv").write_text(f"kind\ncafé au lait\n{other}\n")
    message = said("manifest", "kind", paths=tmp_path / "a.csv", columns="kind", types="class")
    assert f"'{other}'" in message


def test_quotes_that_would_swallow_rows(tmp_path, said):
    sentences = ['"We left early', "It rained.", 'and came home."', "The end."]
    arguments = {"paths": tmp_path / "rows", "columns": "text", "types": "text"}
    for mark, end in ("\t", "\n"), ("|", "\r\n"), (",", "\n"):
        rows = [f"id{mark}text{mark}votes"] + [f"0{mark}{text}{mark}2" for text in sentences]
        arguments["paths"].write_bytes(end.join(rows).encode())
        message = (
            said("manifest", "text", **arguments)
            if mark == ","
            else read("manifest", [""], status=2, **arguments)
        )
        assert "rows:2: a quote joins lines 2 to 4" in message
        assert texts(read("manifest", [""], quoted=False, **arguments)[0]) == sentences
        assert len(read("manifest", [""], quoted=True, **arguments)[0]) == 2
    arguments["paths"].write_text('id\ttext\n0\t"two\nlines"\n')
    assert texts(read("manifest", [""], **arguments)[0]) == ["two\nlines"]


def test_tar_members_that_are_no_samples(tmp_path, said):
    long = "deep/" * 40
    members = [
        ("__meta__/info.txt", b"metadata"),
        ("./__index__/0.txt", b"metadata"),
        (long + "0.TXT", b"first"),
        ("LICENSE", b""),
        ("1.txt", (tarfile.LNKTYPE, long + "0.TXT")),
        ("latest.txt", (tarfile.SYMTYPE, "1.txt")),
        ("__2.txt", b"last"),
    ]
    for form in tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        shard = tmp_path / f"{form}.tar"
        shard.write_bytes(tar_of(members, form))
        assert texts(read("webdataset", [""], paths=shard, ext="txt")[0]) == [
            "first",
            "first",
            "last",
        ]
        message = said("webdataset", "txt", paths=shard, ext="txt")
        assert (
            "tar:LICENSE" in message
            and "tar:latest.txt" in message
            and "meta" not in message.replace(str(tmp_path), "")
        )
    shard.write_bytes(tar_of([("home/.cache/set/0.txt", b"kept")]))
    assert texts(read("webdataset", [""], paths=shard, ext="txt")[0]) == ["kept"]


def test_keys_that_come_again(tmp_path):
    shard = tmp_path / "a.tar"
    arguments = {"paths": shard, "ext": ["a", "b"], "missing_component_behavior": "empty"}

    def samples(*tars):
        shard.write_bytes(
            b"".join(tar_of((n.rstrip("'"), n.encode()) for n in t.split()) for t in tars)
        )
        return list(zip(*map(texts, read("webdataset", ["a", "b"], **arguments)), strict=True))

    assert samples("0.a 1.a 0.b 1.b") == [("0.a", "0.b"), ("1.a", "1.b")]
    assert samples("0.a 1.a", "0.b' 0.a'") == [("0.a", ""), ("1.a", ""), ("0.a'", "0.b'")]
    shard.write_bytes(tar_of([("0.a", b""), ("0.b", b""), ("0.A", b"")]))
    assert "0.A a second time" in read("webdataset", ["a"], status=2, **arguments)


def test_a_folder_of_shards_with_other_files(tmp_path, said):
    (tmp_path / "train-0-of-2").write_bytes(records(features(id=ints(5))))
    (tmp_path / "train-1-of-2").write_bytes(b"")
    put(
        tmp_path,
        ["train-0-of-2.idx", "train-0-of-2.tfindex", "dataset_info.json", "more/x", "b.tfr"],
    )
    arguments = {"features": "id", "types": "int"}
    for paths in tmp_path, tmp_path / "train-*":
        assert numbers(read("tfrecord", [""], paths=paths, **arguments)[0]) == [5]
    assert "one level" in said("tfrecord", "id", paths=tmp_path / "train-0**", **arguments)
    message = said("tfrecord", "id", paths=tmp_path, **arguments)
    assert (
        all(name in message for name in ("more/", "b.tfr", "train-1-of-2"))
        and "json" not in message
    )


def test_features_as_tensorflow_reads_them(tmp_path, said):
    path = tmp_path / "a.tfrecord"
    unpacked = part(3, b"\x08\x03\x08" + b"\xff" * 9 + b"\x01")
    path.write_bytes(
        records(
            features(list=unpacked),
            features(other=ints(1)),
            features(list=b""),
            b"",
            features(list=part(1, part(1, b"replaced")) + ints(7)),
            features(list=ints(1)) + features(list=ints(2)),
        )
    )
    (found,) = read("tfrecord", [""], paths=path, features="list", types="ints")
    assert [sample.tolist() for sample in found] == [[3, -1], [], [], [], [7], [2]]
    assert "warning" not in said("tfrecord", "other", paths=path, features="other", types="ints")
    assert "did you mean 'list'" in said(
        "tfrecord", "lists", paths=path, features="lists", types="texts"
    )
    path.write_bytes(records(features(list=part(2))))
    assert "holds 0 floats" in read(
        "tfrecord", [""], paths=path, features="list", types="ints", status=1
    )
    path.write_bytes(records(features(list=ints(1)) + features(2, list=part(1, ints(2)))))
    assert "is both" in read("tfrecord", [""], paths=path, features="list", types="ints", status=1)


def test_compressed_shards_are_read_whole_or_refused(tmp_path):
    plain = records(*(features(id=ints(n)) for n in range(9)))
    halves = [gzip.compress(half, 0) for half in (plain[:100], plain[100:])]
    forms = [zlib.compress(plain, level, window) for level, window in ((1, 15), (9, 12))]
    forms += [b"".join(halves), bytes(9).join([*halves, b""]), lzma.compress(plain)]
    arguments = {"features": "id", "types": "int"}
    for index, form in enumerate(forms):
        path = tmp_path / f"{index}.tfrecord"
        path.write_bytes(form)
        assert numbers(read("tfrecord", [""], paths=path, **arguments)[0]) == list(range(9))
    stored = gzip.compress(tar_of([("0.txt", b"sound")]), 0)
    for index, form in enumerate(
        [stored.replace(b"sound", b"round"), stored[:-4], stored + b"junk", stored[:-1] + b"\1"]
    ):
        path = tmp_path / f"{index}.tgz"
        path.write_bytes(form)
        assert f"{index}.tgz: cannot be unpacked" in read(
            "webdataset", [""], paths=path, ext="txt", status=2
        )


def test_a_damaged_unpacked_copy_is_made_again(tmp_path, own_cache):
    rng = random.Random(0)
    members = [(f"{n}.bin", rng.randbytes(rng.randrange(30_000))) for n in range(12)]
    shard = tmp_path / "a.tar.gz"
    shard.write_bytes(gzip.compress(tar_of(members)))

    def expect_sound():
        (found,) = read("webdataset", [""], paths=shard, ext="bin")
        assert [sample.tobytes() for sample in found] == [contents for _, contents in members]

    expect_sound()
    (copy,) = own_cache.glob("unpacked/*/*.v2")
    sound, frame = copy.read_bytes(), (16 << 10) + 8
    inode = copy.stat().st_ino
    expect_sound()
    assert copy.stat().st_ino == inode
    swapped = sound[frame : 2 * frame] + sound[:frame] + sound[2 * frame :]
    for damaged in sound[:600] + bytes(9) + sound[609:], sound[:-1], sound[:frame], swapped, b"":
        times = copy.stat()
        copy.write_bytes(damaged)
        os.utime(copy, ns=(times.st_atime_ns, times.st_mtime_ns))
        expect_sound()
        assert copy.read_bytes() == sound


def test_npy_headers_of_other_writers(tmp_path, said):
    array = np.arange(6, dtype="u1").reshape(2, 3)
    for version in (1, 2, 3):
        with open(tmp_path / f"{version}.npy", "wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
    plain = (tmp_path / "1.npy").read_bytes()
    (tmp_path / "4.npy").write_bytes(plain.replace(b"'|u1'", b'"u1" '))
    (tmp_path / "5.npy").write_bytes(plain * 2)
    arguments = {"file_root": tmp_path, "dtype": "uint8"}
    (found,) = read("numpy", [""], ndim=2, **arguments)
    assert [sample.tolist() for sample in found] == [
        np.load(f).tolist() for f in sorted(tmp_path.iterdir())
    ]
    assert "5.npy" in said("numpy", "", ndim=1, stacked=True, **arguments)
    (tmp_path / "1.npy").write_bytes(plain.replace(b"False", b"1    "))
    assert "fortran_order" in read("numpy", [""], ndim=2, status=1, **arguments)
