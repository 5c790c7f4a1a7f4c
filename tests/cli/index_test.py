"""Indexes that are built once, shared, shipped with a dataset, or out of date; and filters."""

import io
import json
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import stores
from conftest import ROOT, command, headrace
from handmade import labelled_tar, tar_of, tfrecord, write_megatron
from local_s3 import LocalS3
from pipelines import compute, numbers, pipeline_file, read, texts

PADDING = 2000  # Of each sample, so that reading a whole shard shows in the bytes that are sent.


@pytest.fixture
def bucket(monkeypatch):
    with stores.serving(stores.Bucket) as server:
        server.page = 1000
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def fill(bucket, count, size=10):
    for number in range(count):
        bucket.objects[f"/b/set/{number:05}.tar"] = labelled_tar(
            size * number, size * (number + 1), PADDING
        )


def reader(**arguments):
    return {"in": {"op": "readers.webdataset", "paths": "s3://b/set", "ext": "cls", **arguments}}


def labels(ops, *flags):
    return numbers(compute(ops, ["in"], *flags)[0])


def scanned(server):
    """The shards of which more than a sample was asked for at once."""
    return sorted(
        {
            key
            for key, size in server.sent
            if key.endswith(".tar") and size > 4 * PADDING and "/set/" in key
        }
    )


def test_an_index_is_built_once_on_nodes_and_then_only_read(bucket, pool, tmp_path, own_cache):
    fill(bucket, 6)
    ops = reader(index_root="s3://b/index", random_shuffle=True)
    path = pipeline_file(tmp_path, ops, ["in"])
    sound, bucket.objects["/b/set/00004.tar"] = bucket.objects["/b/set/00004.tar"], b"no tar" * 200
    for number in range(2):
        pool.add("--data-root=s3://b", f"--cache-dir={tmp_path / str(number)}")
    done = headrace("index", path, *pool.flags, status=1)
    assert "00004.tar" in done.stdout and "1 of 6 shards are bad" in done.stderr
    bucket.objects["/b/set/00004.tar"] = sound
    bucket.forget()
    assert (
        "indexed 1 shard(s) into s3://b/index, and 5 were current"
        in headrace("index", path, *pool.flags).stdout
    )
    assert scanned(bucket) == ["/b/set/00004.tar"]

    bucket.forget()
    found = labels(ops)
    assert sorted(found) == list(range(60)) and not scanned(bucket)
    assert (bucket.count(".summary"), bucket.count(".table"), bucket.count("/set/0")) == (0, 6, 61)
    assert not list(own_cache.iterdir())
    assert labels(ops, *pool.flags) == found == labels(reader(random_shuffle=True))
    # Other arguments need other tables, but no shard is read for them.
    shutil.rmtree(own_cache)
    bucket.forget()
    headrace(
        "index", pipeline_file(tmp_path, reader(index_root="s3://b/index", ext="__key__"), ["in"])
    )
    assert not scanned(bucket)


@pytest.mark.parametrize("paths", ["s3://b/set", "s3://b/set/{00000..00003}.tar"])
def test_a_stale_or_damaged_index_is_never_trusted(paths, bucket, tmp_path, own_cache):
    fill(bucket, 4, size=2)
    ops = reader(paths=paths, index_root=tmp_path / "index")
    path = pipeline_file(tmp_path, ops, ["in"])
    headrace("index", path)
    first, second, *_ = tables = sorted((tmp_path / "index").glob("*.table"))
    shutil.copy(first, second)
    tables[2].unlink()
    tables[3].write_bytes(tables[3].read_bytes()[:-9] + b"damaged!!")
    assert headrace("run", path).stderr.count("is damaged or gone") == 3
    assert labels(ops) == list(range(8))
    assert "indexed 3 shard(s)" in headrace("index", path).stdout
    bucket.objects["/b/set/00001.tar"] = labelled_tar(6, 8, PADDING)
    assert labels(ops) == [0, 1, 6, 7, 4, 5, 6, 7]
    assert "1 of 4 shard(s) have no current index" in headrace("run", path).stderr
    bucket.objects["/b/set/00004.tar"] = labelled_tar(9, 10)
    assert len(labels(ops)) == (8 if "{" in paths else 9)


def test_of_many_unlisted_shards_few_are_asked_for_and_a_changed_one_stops_the_job(
    bucket, tmp_path
):
    bucket.objects = {
        f"/b/set/{number}.tar": labelled_tar(number, number + 1) for number in range(200)
    }
    path = pipeline_file(
        tmp_path, reader(paths="s3://b/set/{0..199}.tar", index_root=tmp_path), ["in"]
    )
    headrace("index", path)
    bucket.forget()
    headrace("run", path, "--steps=0")
    asked = {key for key, _, _ in bucket.requests}
    assert len(asked) < 70
    changed = min(set(bucket.objects) - asked)
    bucket.objects[changed] = labelled_tar(999, 1000)
    assert (
        f"{changed[2:]}: has changed" in headrace("run", path, "--on-error=skip", status=1).stderr
    )


def test_a_listing_in_parts_misses_nothing(bucket, tmp_path):
    fill(bucket, 3, size=1)
    bucket.objects |= {f"/b/set/00001 é+{number:04}.json": b"" for number in range(2500)}
    ops = reader(index_root=tmp_path)
    headrace("index", pipeline_file(tmp_path, ops, ["in"]))
    bucket.objects |= {
        f"/b/set/00001 é+{n:04}.tar": labelled_tar(n, n + 1) for n in (947, 948, 949, 1899)
    }
    bucket.page = 300
    bucket.forget()
    assert labels(ops) == [0, 947, 948, 949, 1899, 1, 2]
    assert len({query.get("start-after") for _, query, _ in bucket.requests}) == 3


def test_every_reader_of_shards_is_indexed_into_a_real_store(tmp_path, monkeypatch, own_cache):
    weed = ROOT / "build" / "seaweedfs" / "bin" / "weed"
    if not weed.exists():
        pytest.skip("SeaweedFS is absent; tools/dev installs it if it finds micromamba")
    (data := tmp_path / "data").mkdir()
    (data / "a.tfrecord").write_bytes(b"".join(map(tfrecord, range(3))))
    pq.write_table(pa.table({"id": range(3)}), data / "a b.parquet")
    write_megatron(data / "a", [[[0, 1, 2]]])
    with LocalS3(weed, tmp_path / "s3") as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        root = server.upload(data, "data/set")
        ops = {
            "a": {
                "op": "readers.tfrecord",
                "paths": f"{root}/*.tfrecord",
                "features": "label",
                "types": "ints",
            },
            "b": {"op": "readers.parquet", "paths": f"{root}/*.parquet", "columns": "id"},
            "c": {"op": "readers.tokens", "paths": f"{root}/a", "sequence_length": 1},
        }
        ops = {name: op | {"index_root": "s3://data/my index"} for name, op in ops.items()}
        path = pipeline_file(tmp_path, ops, ["a", "b", "c.tokens"])
        assert headrace("index", path).stdout.count("indexed 1 shard(s)") == 3
        assert list(map(numbers, compute(ops, ["a", "b", "c.tokens"]))) == [[0, 1, 2]] * 3
        assert not headrace("run", path).stderr and not list(own_cache.iterdir())


def test_ranks_on_one_machine_share_the_work_and_tell_of_it(bucket, tmp_path):
    fill(bucket, 80)
    bucket.rule = lambda got: time.sleep(
        0.7 if got.headers["Range"] not in (None, "bytes=0-511") else 0
    )
    path = pipeline_file(tmp_path, reader(), ["in"])
    ranks = [
        subprocess.Popen(
            command("run", path, "--steps=0", f"--shard={rank}/2"),
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    said = "".join(rank.communicate()[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [0, 0] and " shards; about" in said
    assert bucket.bytes_sent(".tar") < 1.1 * sum(map(len, bucket.objects.values()))


def test_shipped_counts_put_off_the_reading_of_shards(bucket, tmp_path, own_cache):
    fill(bucket, 12)
    shuffled = {"random_shuffle": True, "shuffle_window": 2}
    place, old_place = (f"--checkpoint={tmp_path / name}" for name in ("at", "old"))
    expected = labels(reader(**shuffled))
    assert labels(reader(**shuffled), "--steps=1", old_place) == expected[:8]
    shards = [{"url": f"{number:05}.tar", "nsamples": 10} for number in range(12)]
    bucket.objects["/b/set/all.json"] = json.dumps(
        {"wids_version": 1, "shardlist": shards}
    ).encode()

    def starts_at_once(ops):
        shutil.rmtree(own_cache)
        bucket.forget()
        (tmp_path / "at").unlink(missing_ok=True)
        assert labels(ops, "--steps=2", place) == expected[:16] and len(scanned(bucket)) <= 4
        assert labels(ops, place) == expected[16:]

    starts_at_once(reader(paths="s3://b/set/all.json", **shuffled))
    bucket.objects |= {
        f"/b/set/{number:05}_stats.json": b'{"successes": 10}' for number in range(11)
    }
    starts_at_once(reader(**shuffled))
    assert labels(reader(**shuffled), old_place) == expected[8:]
    bucket.objects["/b/set/00005_stats.json"] = b'{"successes": 9}'
    message = compute(reader(), ["in"], "--on-error=skip", status=1)
    assert "00005.tar: has 10 samples, but the dataset counts 9" in message
    assert labels(reader(use_counts=False)) == list(range(120))
    bucket.objects["/b/set/00000_stats.json"] = b'{"successes": 11}'
    assert labels(reader()) == list(range(120))


def dali_index(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        lines = [f"cls {member.offset_data} {member.size} {member.name}\n" for member in tar]
    return [f"v1.2 {len(lines)}\n", *lines]


def test_dalis_indexes_spare_a_scan_only_if_they_fit(bucket, own_cache, tmp_path):
    fill(bucket, 1, size=20)
    lines = dali_index(bucket.objects["/b/set/00000.tar"])

    def with_index(lines):
        shutil.rmtree(own_cache)
        bucket.forget()
        bucket.objects["/b/set/00000.idx"] = "".join(lines).encode()

    with_index(line.replace("\n", "\r\n") for line in lines)
    assert labels(reader()) == list(range(20)) and bucket.bytes_sent(".tar") < 20 * 3200 + 16_000
    assert max(size for _, size in bucket.sent) < 12_000
    for stale in (
        lines[:-1],
        lines[:7] + lines[8:],
        lines[:1] + lines[2:],
        dali_index(labelled_tar(0, 20)),
        ["?"],
    ):
        with_index(stale)
        assert labels(reader()) == list(range(20)) and scanned(bucket)
    with_index(line.replace(" 9.cls", " 99.cls") for line in lines)
    assert ".idx file is out of date" in compute(reader(), ["in"], "--on-error=skip", status=1)

    records = [tfrecord(number) for number in range(9)]
    bucket.objects["/b/a.tfrecord"] = b"".join(records)
    size = len(records[0])
    for count in (9, 8):
        (tmp_path / "a.idx").write_text("".join(f"{size * n} {size}\n" for n in range(count)))
        with_index([])
        arguments = {"features": "label", "types": "int", "index_path": tmp_path / "a.idx"}
        assert numbers(
            read("tfrecord", ["label"], paths="s3://b/a.tfrecord", **arguments)[0]
        ) == list(range(9))
        assert (sum(sent == 9 * size for _, sent in bucket.sent) == 1) == (count == 8)


def test_a_filter_leaves_full_batches_and_fetches_nothing_that_it_rejects(bucket, tmp_path):
    members = {}
    for number in range(40):
        facts = {"width": 100 * (number % 5), "lang": ["en", "de", None][number % 3]}
        facts |= {"score": {"nsfw": float("nan") if number == 4 else number / 100}, "note": "NaN"}
        members |= {
            f"{number}.jpg": bytes(9000),
            f"{number}.json": json.dumps(facts),
            f"{number}.cls": str(number),
        }
    members["3.json"] = "{damaged"
    bucket.objects["/b/set/0.tar"] = tar_of(members)
    where = (
        "width >= 300 and lang in ('en', 'de') and score.nsfw < 0.35 and note == 'NaN' and cls != 9"
    )
    ops = reader(where=where, ext=["cls", "jpg"])
    path = pipeline_file(tmp_path, ops, ["in.cls"])
    assert "1 sample(s) whose JSON cannot be parsed" in headrace("run", path, "--steps=0").stderr
    assert bucket.bytes_sent(".tar") < 1.01 * len(bucket.objects["/b/set/0.tar"])
    bucket.forget()
    assert numbers(compute(ops, ["in.cls"])[0]) == [13, 18, 19, 24, 28, 33, 34]
    assert bucket.count("0.tar") == 7
    assert labels(reader(where="__key__ == '7' or len(jpg) < 9000")) == [7]
    for where, words in {
        "widht > 1 or width > 1": "no sample has 'widht'",
        "lang > 1": "0.tar: sample 0: in 'where', cannot compare the text \"en\" with the number 1",
        "width > 9000": "no samples for which `where` is true",
        "width >": "argument 'where': expected a name or a value, at column 8",
    }.items():
        assert words in compute(reader(where=where), ["in"], status=2)


def test_filters_of_tables_and_records(tmp_path):
    (tmp_path / "a.csv").write_text(
        "name,Split,size\nant,val,1\nbee,train,\ncat,train,3.5\n,test,9\n"
    )
    arguments = {"paths": tmp_path / "a.csv", "columns": ["name"], "types": "class"}
    assert numbers(read("manifest", ["name"], where="split = 'train'", **arguments)[0]) == [1, 2]
    assert numbers(read("manifest", ["name"], where="size < 4", **arguments)[0]) == [0, 2]
    assert "a.csv:2" in read("manifest", ["name"], where="name > 1", status=2, **arguments)
    (tmp_path / "a.tfrecord").write_bytes(b"".join(map(tfrecord, range(6))))
    arguments = {"paths": tmp_path / "a.tfrecord", "features": "image/encoded", "types": "text"}
    (found,) = read(
        "tfrecord", ["image_encoded"], where="score > 1 and '5' not in `image/encoded`", **arguments
    )
    assert texts(found) == ["file 3", "file 4"]


# The reader's arguments, its output, and what that gives, for each folder of the fixture.
VERSION_1 = {
    "webdataset": ({"ext": "cls"}, "in", [[0], [1]]),
    "tfrecord": ({"features": "label", "types": "int"}, "in", [[0], [1]]),
    "parquet": ({"columns": "id", "where": "id > 0"}, "in", [[1], [2]]),
    "parquet-slices": ({"columns": ["id", "file"], "random_shuffle": True}, "in.id", [[7]]),
    "video": (
        {
            "sequence_length": 2,
            "stride": 3,
            "step": 1,
            "enable_timestamps": True,
            "enable_audio": True,
        },
        "in.times",
        [[0, 0.12], [0.04, 0.16]],
    ),
    "tokens": ({"sequence_length": 3, "packing": "best_fit"}, "in.tokens", [[3, 4, 1]]),
}


@pytest.mark.parametrize("name", VERSION_1)
def test_an_index_of_version_1_is_read_as_it_is(name, bucket, own_cache):
    """Its files were named for a server on another port, so they are found by their extensions."""
    folder = ROOT / "tests" / "fixtures" / "index-v1" / name
    bucket.upload(folder, "/b")
    stored = {file.suffix: f"/b/{file.name}" for file in folder.iterdir()}
    bucket.rule = lambda got: "/ix/" in got.key and got.serve_object(stored[Path(got.key).suffix])
    arguments, output, expected = VERSION_1[name]
    op = {
        "op": f"readers.{name.split('-')[0]}",
        "files" if name == "video" else "paths": "s3://b/data.bin",
        "index_root": "s3://b/ix",
    }
    outputs = [output, *["in.frames"] * (name == "video")]
    assert [sample.tolist() for sample in compute({"in": op | arguments}, outputs)[0]] == expected
    assert not list(own_cache.iterdir())
