"""Parquet, with pyarrow as the judge."""

import datetime
import decimal
import io
import json
import math
import random
import re
import tarfile
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import stores
from conftest import ROOT, TRAIN, headrace, run
from pipelines import compute, numbers, pipeline_file, read, texts

FIXTURES = ROOT / "tests" / "fixtures" / "parquet"
FEATURES = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": list("abcd")}}
LAYOUTS = {
    "old": {"row_group_size": 7},
    "new": {"compression": "none", "use_dictionary": False, "write_page_index": True},
    "plain snappy": {"use_dictionary": False, "data_page_version": "2.0", "write_batch_size": 3},
    "bare dictionary": {"compression": "none", "write_page_checksum": True},
    "zstd": {"compression": "zstd", "row_group_size": 7},
    "prefixes": {"use_dictionary": False, "column_encoding": {"image.bytes": "DELTA_BYTE_ARRAY"}},
}


def columns_of(path, columns, *flags, **arguments):
    outputs = [re.sub(r"[ ./;:-]", "_", name) for name in columns]
    return read("parquet", outputs, *flags, paths=path, columns=columns, **arguments)


def write(path, columns, **options):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def write_images(path, files, labels, **options):
    images = [file and {"bytes": file, "path": "a.jpg"} for file in files]
    table = pa.table({"image": images, "label": labels})
    metadata = {"huggingface": json.dumps({"info": {"features": FEATURES}})}
    return write(path, table.replace_schema_metadata(metadata), **options)


def as_json(value):
    """A value of pyarrow's, as the type `json` gives it."""
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float | np.floating | decimal.Decimal):
        return "NaN" if math.isnan(value) else float(value)
    return getattr(value, "hex", value)


def without_times(kind):
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(without_times(field.type)) for field in kind])
    return {32: pa.int32(), 64: pa.int64()}[kind.bit_width] if pa.types.is_temporal(kind) else kind


def stored_values(column):
    return column.cast(without_times(column.type)).to_pylist()


def arrays_of(path, columns, **arguments):
    """As `columns_of`, but through one tar, since a file for each value would take long."""
    found = []
    for start in range(0, len(columns), 64):
        names = columns[start : start + 64]
        reader = {"op": "readers.parquet", "paths": path, "columns": names, **arguments}
        reader["types"] = [arguments.get("types", "auto")] * len(names)
        with tempfile.TemporaryDirectory() as folder:
            writer = {"op": "writers.webdataset", "path": folder, "samples_per_shard": 10**6}
            writer["ext"] = [f"{number}.npy" for number in range(len(names))]
            writer["inputs"] = ["in." + re.sub(r"[ ./;:-]", "_", name) for name in names]
            ops = {"in": reader, "out": writer}
            headrace("run", pipeline_file(folder, ops, writer["inputs"][:1]), "--batch-size=256")
            with tarfile.open(f"{folder}/shard-000000.tar") as tar:
                values = [np.load(io.BytesIO(tar.extractfile(member).read())) for member in tar]
        found += [values[number :: len(names)] for number in range(len(names))]
    return found


def is_tensor(kind):
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.types.is_primitive(kind.value_type) and not pa.types.is_temporal(kind.value_type)
    return not pa.types.is_nested(kind) and not pa.types.is_null(kind)


def as_tensor(value, kind, found):
    """What a value of pyarrow's becomes under `null_value: 0`, in the form of `as_json`."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return [item or 0 for item in value or []], found.tolist()
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return value or "", found.tobytes().decode()
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return [value or 0], found.tolist()
    return getattr(value, "bytes", value) or b"", found.tobytes()


def assert_reads_as_pyarrow_does(path):
    table = pq.read_table(path)
    names = table.column_names
    for name, found in zip(names, arrays_of(path, names, types="json"), strict=True):
        expected = as_json(stored_values(table[name]))
        assert as_json([json.loads(text) for text in texts(found)]) == expected, (path, name)
    names = [field.name for field in table.schema if is_tensor(field.type)]
    for name, found in zip(names, arrays_of(path, names, null_value=0), strict=True):
        kind = table[name].type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            assert pa.from_numpy_dtype(found[0].dtype) == kind, (path, name)
        for value, array in zip(stored_values(table[name]), found, strict=True):
            expected, given = as_json(as_tensor(value, kind, array))
            assert given == expected, (path, name)


def test_the_formats_own_files_give_pyarrows_values(shared):
    files = sorted((shared / "data" / "formats" / "parquet").glob("*.parquet"))
    assert len(files) > 20
    for path in files:
        assert_reads_as_pyarrow_does(path)


def test_what_other_writers_give_by_default_is_read():
    assert [path.stem for path in sorted(FIXTURES.glob("*.parquet"))] == [
        "duckdb",
        "polars",
        "pyarrow",
        "spark",
    ]
    for path in FIXTURES.glob("*.parquet"):
        assert_reads_as_pyarrow_does(path)


def random_column(draws, depth=0):
    """Gives a type, and a function that draws a value of it."""
    if depth < 3 and draws.random() < 0.45:
        kind, draw = random_column(draws, depth + 1)
        other, draw_other = random_column(draws, depth + 1)
        kind, draw_whole = draws.choice(
            [
                (pa.list_(kind), lambda: [draw() for _ in range(draws.randrange(4))]),
                (pa.struct({"a": kind, "b c": other}), lambda: {"a": draw(), "b c": draw_other()}),
                (
                    pa.map_(pa.string(), kind),
                    lambda: [(key, draw()) for key in "xy"[: draws.randrange(3)]],
                ),
            ]
        )
    else:
        kind, draw_whole = draws.choice(
            [
                (pa.bool_(), lambda: draws.random() < 0.3),
                (pa.int8(), lambda: draws.randrange(-128, 128)),
                (pa.uint32(), lambda: draws.getrandbits(32)),
                (pa.int64(), lambda: draws.getrandbits(draws.choice([3, 64])) - 2**63),
                (pa.uint64(), lambda: draws.getrandbits(64)),
                (pa.float32(), lambda: draws.choice([math.nan, math.inf, draws.random()])),
                (pa.float64(), lambda: draws.gauss(0, 1e9)),
                (pa.string(), lambda: "".join(draws.choices('ab"é\\\n猫', k=draws.randrange(9)))),
                (pa.binary(), lambda: draws.randbytes(draws.randrange(5))),
                (pa.binary(3), lambda: draws.randbytes(3)),
                (
                    pa.decimal128(12, 3),
                    lambda: decimal.Decimal(draws.randrange(-(10**11), 10**11)) / 1000,
                ),
            ]
        )
    nulls = draws.choice([0, 0, 0.3])
    return kind, lambda: None if draws.random() < nulls else draw_whole()


def test_random_tables_under_every_codec_and_encoding(tmp_path):
    codecs = ["none", "snappy", "gzip", "zstd", "brotli", "lz4"]
    for seed in range(12):
        draws = random.Random(seed)
        kinds = [random_column(draws) for _ in range(6)]
        columns = {
            f"c{number}": pa.array([draw() for _ in range(150)], kind)
            for number, (kind, draw) in enumerate(kinds)
        }
        options = {"compression": codecs[seed % 6], "data_page_version": f"{seed // 6 + 1}.0"}
        options |= {"row_group_size": draws.choice([40, 999]), "write_batch_size": 16}
        options |= {"data_page_size": 200, "dictionary_pagesize_limit": 300}
        path = write(tmp_path / f"{seed}.parquet", columns, **options)
        if seed % 3 == 0:
            choices = {
                "BOOLEAN": ["PLAIN", "RLE"],
                "BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"],
                "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
            } | dict.fromkeys(["INT32", "INT64"], ("DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"))
            encodings = {
                leaf.path: draws.choice(choices.get(leaf.physical_type, ["BYTE_STREAM_SPLIT"]))
                for leaf in pq.ParquetFile(path).schema
            }
            write(path, columns, use_dictionary=False, column_encoding=encodings, **options)
        assert_reads_as_pyarrow_does(path)


def test_members_matrices_and_nulls(tmp_path):
    columns = {
        "objects": [[{"box": [1.0, 2.0], "id": 3}, {"box": [4.0, 5.0], "id": 6}], [], None],
        "ragged": [[[1], [2, 3]]] * 3,
        "files": [[{"bytes": b"ab", "path": None}, {"bytes": b"c", "path": "c"}]] * 3,
        "linked": [{"bytes": b"a", "path": None}, {"bytes": None, "path": "b.jpg"}, None],
        "a.b": [1.5, None, 300.0],
    }
    path = write(tmp_path / "a.parquet", columns)
    boxes, ids, files = columns_of(path, ["objects.box", "objects.id", "files"], null_value=0)
    assert [box.tolist() for box in boxes] == [[[1, 2], [4, 5]], [], []] and boxes[1].ndim == 2
    assert [row.tolist() for row in ids] == [[3, 6], [], []]
    assert files[0].tobytes() == b"abc\0"
    assert str(numbers(columns_of(path, ["a.b"], types="float32")[0])) == "[1.5, nan, 300.0]"
    for name, types, status, words in [
        (
            "objects.id",
            "auto",
            1,
            "a.parquet, row 2 (sample 2): column 'objects.id': it has a null",
        ),
        ("ragged", "auto", 1, "differ in length"),
        ("linked", "auto", 1, "row 1 (sample 1): column 'linked': it holds only a file's path"),
        ("a.b", "uint8", 1, "1.5 does not fit uint8"),
        ("a.b", "text", 2, "has the type float64, which cannot be given as text"),
        ("a.b", "list of text", 2, "is none of"),
        ("objects.bx", "auto", 2, "did you mean 'objects.box'"),
    ]:
        assert words in columns_of(path, [name], types=types, status=status)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_photos_give_the_pixels_of_their_folder(layout, photos, tmp_path):
    files = sorted(photos.rglob("*.jpg"))
    for number, part in enumerate([files[:11], files[11:]]):
        labels = [int(file.parent.name[-1]) for file in part]
        path = tmp_path / "set" / f"{number}.parquet"
        write_images(path, [file.read_bytes() for file in part], labels, **LAYOUTS[layout])
    (tmp_path / "set" / "_SUCCESS").touch()
    example = ROOT / "examples" / "parquet.yaml"
    assert (
        run(example, tmp_path / "set", "--epochs=2")["digest"]
        == run(TRAIN, photos, "--epochs=2")["digest"]
    )
    done = headrace("check", example, f"--set=data={tmp_path / 'set'}", "--data")
    assert "20 samples, 4 classes" in done.stdout and not done.stderr


def half_compressible(draws, count):
    """Like photos, with a shared header, and with copies that reach into earlier values."""
    files, header = [], draws.randbytes(300)
    for _ in range(count):
        parts = [header, draws.randbytes(draws.randrange(1, 90_000)), bytes(draws.randrange(200))]
        files.append(b"".join([*parts, *[parts[1][:99]] * draws.randrange(3), draws.randbytes(9)]))
    return files


@pytest.mark.parametrize("layout", ["old", "new", "plain snappy", "bare dictionary"])
def test_an_image_costs_one_small_request(layout, tmp_path):
    files = half_compressible(random.Random(1), 60)
    files[7], files[20], files[30] = files[6], None, b"x"
    options = LAYOUTS[layout] | {"row_group_size": 30}
    write_images(tmp_path / "a.parquet", files, [number % 4 for number in range(60)], **options)
    with stores.serving() as server:
        server.upload(tmp_path, "")
        for _ in range(2):
            server.forget()
            arguments = {
                "random_shuffle": True,
                "types": ["bytes", "class"],
                "where": "label != 'b'",
            }
            images, labels = columns_of(
                f"{server.url}/a.parquet", ["image", "label"], "--on-error=skip", **arguments
            )
    expected = [(file, number % 4) for number, file in enumerate(files) if file and number % 4 != 1]
    assert sorted(
        zip([image.tobytes() for image in images], numbers(labels), strict=True)
    ) == sorted(expected)
    assert len(server.requests) == len(expected) + 1
    assert server.bytes_sent() < 1.7 * sum(len(file) for file, _ in expected)


def write_text_rows(path, first, count, **options):
    ids = np.arange(first, first + count)
    rows = {
        "id": ids,
        "text": [f"{number:07}" * 150 for number in ids],
        "list": [[n] * (n % 3) for n in ids],
    }
    return write(path, rows, compression="zstd", use_dictionary=False, **options)


def test_blocks_mix_within_their_window_and_resume_anywhere(tmp_path):
    for number in range(12):
        write_text_rows(tmp_path / "set" / f"{number:02}.parquet", 40 * number, 40)

    def ids(*flags, **more):
        return numbers(columns_of(tmp_path / "set", ["id"], *flags, random_shuffle=True, **more)[0])

    both = ids("--epochs=2", shuffle_window=3)
    assert sorted(both[:480]) == sorted(both[480:]) == list(range(480)) and both[:480] != both[480:]
    assert {
        len({row // 40 for row in both[start : start + 120]}) for start in range(0, 960, 120)
    } == {3}
    place = f"--checkpoint={tmp_path / 'at'}"
    assert ids("--steps=7", place, shuffle_window=3) == both[:56]
    assert ids("--shard=1/2", "--batch-size=1", place, shuffle_window=3) == both[57:480:2]
    assert len({row // 40 for row in ids()[:120]}) == 12


@pytest.mark.parametrize("has_offset_index", [True, False])
def test_a_large_row_group_is_read_in_parts(has_offset_index, tmp_path):
    count = 20_000 if has_offset_index else 130_000
    path = write_text_rows(
        tmp_path / "a.parquet", 0, count, write_page_index=has_offset_index, data_page_size=9000
    )
    names = ["id", "text", "list"]
    ids, words, lists = columns_of(path, names, "--steps=5", random_shuffle=True, shuffle_window=1)
    assert texts(words) == [f"{number:07}" * 150 for number in numbers(ids)]
    assert [row.tolist() for row in lists] == [[n] * (n % 3) for n in numbers(ids)]
    assert max(numbers(ids)) - min(numbers(ids)) < 9000
    ids, _, lists = columns_of(path, names, where="id % 4999 == 2")
    assert [row.tolist() for row in lists] == [[n] * (n % 3) for n in range(2, count, 4999)]


def test_a_bad_file_is_refused_by_name_and_a_bad_page_spoils_only_its_rows(tmp_path):
    rows = {"day": [datetime.date(2020, 1, 1)] * 9, "id": range(9)}
    path = write(tmp_path / "a.parquet", rows, write_page_checksum=True)
    whole = path.read_bytes()
    codec = whole.rindex(b"id\x15\x02") + 3
    for contents, words in [
        (b"", "not Parquet or is cut short"),
        (whole[:-9], "not Parquet or is cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (whole[:-4] + b"PARE", "encryption"),
        (whole[:-8] + b"\xff\xff\xff\x7fPAR1", "footer is longer"),
        (whole[:codec] + b"\x06" + whole[codec + 1 :], "the codec LZO"),
    ]:
        path.write_bytes(contents)
        assert re.search(f"a.parquet: .*{words}", columns_of(path, ["id"], status=2))
    start = pq.ParquetFile(io.BytesIO(whole)).metadata.row_group(0).column(1).data_page_offset
    path.write_bytes(whole[: start - 3] + b"!!" + whole[start - 1 :])
    write(tmp_path / "b.parquet", {"id": pa.array([20], pa.int16())})
    assert "does not match its checksum" in columns_of(tmp_path, ["id"], status=1)
    assert numbers(columns_of(tmp_path, ["id"], "--on-error=skip")[0]) == [20]


def test_files_must_agree_on_their_classes(tmp_path, monkeypatch):
    write_images(tmp_path / "a.parquet", [b"a"], [0])
    monkeypatch.setitem(FEATURES, "label", {"_type": "ClassLabel", "names": ["b", "a"]})
    write_images(tmp_path / "b.parquet", [b"b"], [0])
    assert "different classes" in columns_of(tmp_path, ["label"], status=2)
    assert numbers(columns_of(tmp_path, ["label"], types="int64")[0]) == [0, 0]


def test_nodes_give_the_same_block_order(tmp_path, pool):
    for number in range(6):
        write_text_rows(tmp_path / "set" / f"{number}.parquet", 30 * number, 30)
    pool.add(), pool.add()
    reader = {
        "op": "readers.parquet",
        "columns": ["id"],
        "random_shuffle": True,
        "shuffle_window": 2,
    }
    local = compute({"in": reader | {"paths": tmp_path / "set"}}, ["in"])
    assert "give 'types'" in compute(
        {"in": reader | {"paths": "set"}}, ["in"], *pool.flags, status=2
    )
    remote = compute({"in": reader | {"paths": "set", "types": "int64"}}, ["in"], *pool.flags)
    assert numbers(remote[0]) == numbers(local[0])
