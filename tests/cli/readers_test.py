"""Shards, tables, arrays and annotations, as they are found in the wild."""

import collections
import gzip
import io
import itertools
import json
import struct
import tarfile

import numpy as np
from conftest import headrace, picture
from handmade import tfrecord
from PIL import Image, ImageDraw
from pipelines import assert_near, compute, numbers, pipeline_file, read, texts


def write_tar(path, members, mode="w", form=tarfile.PAX_FORMAT):
    with tarfile.open(path, mode, format=form) as tar:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            tar.addfile(info, io.BytesIO(text.encode()))
    return path


def numbered(start, end, prefix=""):
    return {
        f"{prefix}{n:03}.{ext}": f"{word}{n}\n"
        for n in range(start, end)
        for ext, word in (("txt", "text "), ("cls", ""))
    }


def labels_of(paths, *flags, **arguments):
    return numbers(read("webdataset", ["cls"], *flags, paths=paths, ext="cls", **arguments)[0])


def test_every_kind_of_tar_reads_alike(tmp_path):
    clutter = {"._000.txt": "x", "__MACOSX/000.txt": "x", ".DS_Store": "x", "README": "x"}
    for form, mode, prefix in (
        (tarfile.USTAR_FORMAT, "w", "./"),
        (tarfile.GNU_FORMAT, "w:gz", "v1.0/" + "long" * 40),
        (tarfile.PAX_FORMAT, "w", "é " * 90),
        (tarfile.PAX_FORMAT, "w:xz", ""),
    ):
        shard = write_tar(
            tmp_path / f"{form}{mode}.tar", clutter | numbered(0, 5, prefix), mode, form
        )
        text, label = read("webdataset", ["TXT", "cls"], paths=shard, ext=["TXT", "cls"])
        assert (texts(text), numbers(label)) == ([f"text {n}\n" for n in range(5)], list(range(5)))
    pipeline = pipeline_file(
        tmp_path, {"in": {"op": "readers.webdataset", "paths": shard, "ext": "cls"}}, ["in"]
    )
    assert "5 samples, 0 classes, 4 entries ignored" in headrace("check", pipeline, "--data").stdout


def test_patterns_shuffles_and_ranks(tmp_path):
    for shard in range(3):
        write_tar(tmp_path / f"part-{shard + 8:02}.tar", numbered(10 * shard, 10 * shard + 10))
    for paths in (
        tmp_path,
        tmp_path / "part-{08..10}.tar",
        tmp_path / "*.tar",
        [tmp_path / "part-0{8,9}.tar", tmp_path / "part-1?.tar"],
    ):
        assert labels_of(paths) == list(range(30))
    shuffled = labels_of(tmp_path, random_shuffle=True)
    assert sorted(shuffled) == list(range(30)) and len({n // 10 for n in shuffled[:8]}) == 3
    ranks = [labels_of(tmp_path / "part-08.tar", "--shard", f"{rank}/2") for rank in range(2)]
    assert ranks == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    assert "part-11.tar" in read(
        "webdataset", ["cls"], paths=tmp_path / "part-{08..11}.tar", ext="cls", status=2
    )


def test_missing_fields_and_cut_shards_are_named(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"Track 1.mp3": "a", "Track 2.0.mp3": "b"})
    arguments = {"paths": shard, "ext": "mp3"}
    assert "a.tar:Track 2 (sample 1): it has no field 'mp3', only: 0.mp3" in read(
        "webdataset", ["mp3"], status=1, **arguments
    )
    assert texts(
        read("webdataset", ["mp3"], missing_component_behavior="skip", **arguments)[0]
    ) == ["a"]
    whole = write_tar(shard, numbered(0, 9)).read_bytes()
    for cut in (whole[:100], whole[:2563], whole[:4096], gzip.compress(whole)[:-30]):
        shard.write_bytes(cut)
        assert "a.tar: " in read("webdataset", ["cls"], paths=shard, ext="cls", status=2), len(cut)


def test_an_index_is_cached_and_never_trusted(tmp_path, own_cache, monkeypatch):
    shard = write_tar(tmp_path / "a.tar", numbered(0, 4))
    assert labels_of(shard) == [0, 1, 2, 3]
    written = {file: file.stat().st_ino for file in (own_cache / "indexes").iterdir()}
    assert sorted(file.suffix for file in written) == [".summary", ".table", ".tar"]
    assert labels_of(shard) == [0, 1, 2, 3]
    assert written == {file: file.stat().st_ino for file in written}
    for damaged in itertools.accumulate(
        [file] for file in sorted(written, key=lambda file: file.suffix)[::-1]
    ):
        for file in damaged:
            file.write_bytes(file.read_bytes()[:-9] + b"damaged!!")
        assert labels_of(shard) == [0, 1, 2, 3]
    assert labels_of(write_tar(shard, numbered(0, 1) | numbered(500, 502))) == [0, 500, 501]
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(shard / "cannot exist"))
    assert labels_of(shard) == [0, 500, 501]
    assert list(tmp_path.iterdir()) == [shard]


def test_real_tars_read_whole(shared):
    for name, fields in (
        ("sample.tar", ["png", "cls"]),
        ("sample.tgz", ["png"]),
        ("mpdata.tar", ["mp"]),
        ("compressed.tar", ["txt.gz"]),
    ):
        path = shared / "data" / "formats" / "webdataset" / name
        found = read("webdataset", [fields[0].replace(".", "_")], paths=path, ext=fields)[0]
        with tarfile.open(path) as tar:
            assert [sample.tobytes() for sample in found] == [
                tar.extractfile(member).read() for member in tar if member.name.endswith(fields[0])
            ]


def test_real_tfrecords_read_whole(shared):
    for path in (shared / "data" / "formats" / "tfrecord").glob("*.tfrecord"):
        data, count = path.read_bytes(), 0
        while data:
            data, count = data[16 + struct.unpack_from("<Q", data)[0] :], count + 1
        names = ["x_int", "x_float", "x_byte"] + (["x_int_seq"] if "sequence" in path.name else [])
        found = read(
            "tfrecord",
            names,
            paths=path,
            features=names,
            types=["ints", "floats", "bytes", "ints"][: len(names)],
        )
        assert texts(found[2]) == ["test str"] * count
        assert found[0][0].tolist() == list(range(0, 100, 10))


def test_tfrecords_and_their_checksums(tmp_path):
    path, whole = tmp_path / "train-00000-of-00001", b"".join(map(tfrecord, range(3)))
    arguments = {
        "paths": path,
        "features": ["image/encoded", "score", "label"],
        "types": ["bytes", "float", "int"],
    }
    for stored in (whole, gzip.compress(whole)):
        path.write_bytes(stored)
        data, score, label = read("tfrecord", ["image_encoded", "score", "label"], **arguments)
        assert (texts(data), numbers(score), numbers(label)) == (
            ["file 0", "file 1", "file 2"],
            [0, 0.5, 1],
            [0, 1, 2],
        )
    assert "did you mean 'label'" in read(
        "tfrecord", [""], paths=path, features="lable", types="int", status=1
    )
    path.write_bytes(whole.replace(b"file 1", b"file 7"))
    message = read("tfrecord", ["label"], status=1, **arguments)
    assert "record 1" in message and "checksum" in message
    path.write_bytes(whole[:-1])
    assert f"byte {len(whole) // 3 * 2}" in read("tfrecord", ["label"], status=2, **arguments)


def test_numpy_files_in_any_order(tmp_path):
    array = np.arange(24, dtype="i4").reshape(2, 3, 4)
    for index, stored in enumerate((array, np.asfortranarray(array), array.astype(">i4"))):
        np.save(tmp_path / f"{index}.npy", stored)
    assert_near(
        np.stack(read("numpy", [""], file_root=tmp_path, dtype="int32", ndim=3)[0]), [array] * 3
    )
    assert_near(
        np.stack(
            read("numpy", [""], files=tmp_path / "2.npy", dtype="int32", ndim=2, stacked=True)[0]
        ),
        array,
    )
    assert "0.npy (sample 0)" in read(
        "numpy", [""], file_root=tmp_path, dtype="uint8", ndim=3, status=1
    )
    np.save(tmp_path / "0.npy", np.array([{}]))
    assert "0.npy (sample 0)" in read(
        "numpy", [""], file_root=tmp_path, dtype="int32", ndim=1, status=1
    )


def test_manifests_as_people_save_them(tmp_path):
    (tmp_path / "my files").mkdir()
    (tmp_path / "my files" / "é.txt").write_text("content")
    clean = 'path,kind,size,note\nmy files/é.txt,dog,3,"a ""b""\nc"\nmy files/é.txt,cat,4,\n'
    arguments = {
        "paths": tmp_path / "rows.csv",
        "columns": ["path", "kind", "size", "note"],
        "types": ["file", "class", "int", "text"],
    }
    forms = [clean.replace(",", separator) for separator in (",", "\t", ";", ", ")]
    forms += [
        "\ufeff" + clean.replace("\n", "\r\n"),
        "\n" + clean + "\n,,,\n",
        clean.rstrip(),
        clean.replace("path", '"Path"').replace(",3,", ",3.0,"),
    ]
    for form in forms:
        arguments["paths"].write_bytes(form.encode())
        data, kind, size, note = read("manifest", arguments["columns"], **arguments)
        assert (texts(data), numbers(kind), numbers(size), texts(note)) == (
            ["content"] * 2,
            [1, 0],
            [3, 4],
            ['a "b"\nc', ""],
        ), form
    for stored, message in (
        (clean.replace(",4,", ",four,").encode(), "rows.csv:4: column 'size' needs an integer"),
        (clean.replace("cat,", "cat,x,y,").encode(), "rows.csv:4: "),
        (clean.replace('c"', "c").encode(), "rows.csv:2: "),
        (clean.replace("kind", "knid").encode(), "rows.csv:1: "),
        (clean.encode("cp1252"), "rows.csv:2: "),
        (clean.encode("utf-16"), "UTF-16"),
    ):
        arguments["paths"].write_bytes(stored)
        assert message in read("manifest", ["kind"], status=2, **arguments)


def test_weights_balance_and_mixing(tmp_path):
    def counts(samples):
        return collections.Counter(numbers(samples[0]))

    (tmp_path / "x").write_text("x")
    arguments = {"files": [tmp_path / "x"] * 12, "labels": [0] * 10 + [1] * 2}
    assert counts(read("file", ["label"], balance_classes=True, **arguments)) == {0: 6, 1: 6}
    assert counts(
        read("file", ["label"], class_weights=[1, 3], samples_per_epoch=40, **arguments)
    ) == {0: 10, 1: 30}
    (tmp_path / "rows.csv").write_text("id,weight\n0,1\n1,0\n2,4\n")
    assert counts(
        read(
            "manifest",
            [""],
            paths=tmp_path / "rows.csv",
            columns="id",
            types="int",
            weight_column="weight",
            samples_per_epoch=10,
        )
    ) == {0: 2, 2: 8}
    shards = [
        write_tar(tmp_path / "a.tar", numbered(0, 2)),
        write_tar(tmp_path / "b.tar", numbered(100, 138)),
    ]
    mixed = labels_of(shards, "--epochs", 20, weights=[1, 1])
    assert sum(label < 100 for label in mixed) == 400 and len(set(mixed)) == 40


def test_paired_files(tmp_path):
    for name in (
        "images/a b.jpg",
        "images/deep/c.PNG",
        "masks/a b_mask.png",
        "masks/deep/c_mask.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    arguments = {"file_roots": [tmp_path / "images", tmp_path / "masks"], "suffixes": ["", "_mask"]}
    image, mask = read("paired", ["image", "mask"], **arguments)
    assert (texts(image), texts(mask)) == (
        ["images/a b.jpg", "images/deep/c.PNG"],
        ["masks/a b_mask.png", "masks/deep/c_mask.png"],
    )
    (tmp_path / "masks/a b_mask.png").unlink()
    assert "a b.jpg: has no partner" in read("paired", ["image"], status=2, **arguments)


def test_coco(tmp_path):
    picture(0, 200, 100).save(tmp_path / "a.jpg")
    triangle = [20, 10, 120, 10, 20, 90]
    coco = {
        "images": [{"id": id, "file_name": "a.jpg", "width": 200, "height": 100} for id in (7, 3)],
        "categories": [{"id": 90, "name": "brush"}, {"id": 5, "name": "plane"}],
        "annotations": [
            {
                "image_id": 7,
                "category_id": 90,
                "bbox": [20, 10, 100, 80],
                "segmentation": [triangle],
            },
            {
                "image_id": 7,
                "category_id": 5,
                "bbox": [0, 0, 50.0, 50],
                "iscrowd": 1,
                "segmentation": {"counts": [1]},
            },
        ],
    }
    path = tmp_path / "coco.json"
    path.write_text("\ufeff" + json.dumps(coco))
    arguments = {"file_root": tmp_path, "annotations_file": path}
    fields = ["boxes", "labels", "polygons", "vertices", "mask", "image_id"]
    boxes, labels, polygons, vertices, mask, ids = read("coco", fields, fields=fields, **arguments)
    assert (numbers(ids), boxes[0].shape, labels[1].tolist(), polygons[1].tolist()) == (
        [3, 7],
        (0, 4),
        [2, 1],
        [[0, 0, 3]],
    )
    assert (boxes[1][0].tolist(), vertices[1].ravel().tolist()) == ([20, 10, 100, 80], triangle)
    drawn = Image.new("L", (200, 100))
    ImageDraw.Draw(drawn).polygon(triangle, 2)
    assert (mask[1] == 2).sum() == 4000 and np.mean(mask[1].reshape(100, 200) != drawn) < 0.01
    ((shares,),) = read(
        "coco",
        ["boxes"],
        ltrb=True,
        ratio=True,
        skip_empty=True,
        include_iscrowd=False,
        **arguments,
    )
    assert_near(shares, [[0.1, 0.1, 0.6, 0.9]], 1e-7)
    coco["annotations"][1]["category_id"] = 888
    path.write_text(json.dumps(coco))
    assert "annotations[1]" in read("coco", ["boxes"], status=2, **arguments)


def test_check_reports_every_bad_sample(photos, tmp_path):
    bad = sorted(photos.glob("*/*"))[3::6]
    for file, size in zip(bad, (0, 9, 2000), strict=True):
        file.write_bytes(file.read_bytes()[:size])
    ops = {
        "in": {"op": "readers.file", "file_root": photos, "samples_per_epoch": 2},
        "image": {"op": "decoders.image", "inputs": ["in.data"]},
    }
    done = headrace("check", pipeline_file(tmp_path, ops, ["image"]), "--data", status=1)
    assert (
        all(str(file) in done.stdout for file in bad) and "3 of 20 samples are bad" in done.stderr
    )


def test_mixing_passes_over_bad_samples(tmp_path):
    for index in range(4):
        np.save(tmp_path / f"{index}.npy", np.eye(4, dtype="f4")[index])
    (tmp_path / "1.npy").write_text("damaged")
    ops = {
        "in": {"op": "readers.numpy", "file_root": tmp_path, "dtype": "float32", "ndim": 1},
        "mix": {"op": "mixup", "inputs": ["in", "in"]},
    }
    (labels,) = compute(ops, ["mix.label"], "--on-error", "skip")
    assert [np.flatnonzero(label).tolist() for label in labels] == [[0, 3], [0, 2], [2, 3]]
