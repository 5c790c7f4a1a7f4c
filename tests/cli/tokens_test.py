"""Token files, packing and length buckets."""

import collections
import itertools
import random
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import stores
from conftest import ROOT, headrace, run
from handmade import tar_of, write_megatron
from pipelines import compute, pipeline_file, read, texts

OUTPUTS = ["tokens", "positions", "segments"]


def sequences(paths, *flags, **arguments):
    found = read("tokens", OUTPUTS, *flags, paths=paths, **{"sequence_length": 4, **arguments})
    if arguments.get("status"):
        return found
    return [tuple(part.tolist() for part in sample) for sample in zip(*found, strict=True)]


def parts_of(samples):
    return [
        [token for token, _ in part]
        for tokens, _, segments in samples
        for segment, part in itertools.groupby(
            zip(tokens, segments, strict=True), lambda pair: pair[1]
        )
        if segment
    ]


def test_each_packing_of_three_documents(tmp_path):
    prefix = write_megatron(
        tmp_path / "a.b_text", [[[1, 2], [3, 4, 5]], [[6, 7]], [[]], [[8, 9, 10]]]
    )
    joined = [
        ([1, 2, 3, 4], [0, 1, 2, 3], [1, 1, 1, 1]),
        ([5, 6, 7, 8], [0, 0, 1, 0], [1, 2, 2, 3]),
        ([9, 10, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0]),
    ]
    for path in (prefix, f"{prefix}.bin", f"{prefix}.idx", tmp_path, tmp_path / "*"):
        assert sequences(path) == joined
    assert sequences(prefix, packing="best_fit", padding_token=-1)[1:] == [
        ([8, 9, 10, 5], [0, 1, 2, 0], [1, 1, 1, 2]),
        ([6, 7, -1, -1], [0, 1, 0, 0], [1, 1, 0, 0]),
    ]
    assert parts_of(sequences(prefix, packing="none")) == [[1, 2, 3, 4], [5], [6, 7], [8, 9, 10]]
    assert parts_of(sequences(prefix, where="length < 5")) == [[6, 7], [8, 9], [10]]


def test_every_format_gives_the_same_sequences(tmp_path):
    documents = [[1, 2, 3, 4, 9], [5, 9], [6, 70_000, 9]]
    flat = np.concatenate(documents).astype("uint32")
    wanted = {"random_shuffle": True, "sequence_length": 3}
    expected = sequences(
        write_megatron(tmp_path / "m", [[row] for row in documents], "int32"), **wanted
    )
    np.save(tmp_path / "a.npy", flat)
    flat.tofile(tmp_path / "flat.bin")
    (tmp_path / "llm.bin").write_bytes(
        struct.pack("<256i", 20240801, 7, 10, *[0] * 253) + flat.tobytes()
    )
    pq.write_table(
        pa.table({"ids": [*documents, None, []]}), tmp_path / "a.parquet", row_group_size=2
    )
    with stores.serving() as server:
        server.upload(tmp_path, "")
        for root in (tmp_path, server.url):
            assert sequences(f"{root}/m", **wanted) == expected
            for name in ("a.npy", "llm.bin"):
                assert sequences(f"{root}/{name}", document_end=9, **wanted) == expected
            assert (
                sequences(f"{root}/flat.bin", document_end=9, token_dtype="uint32", **wanted)
                == expected
            )
            assert sequences(f"{root}/a.parquet", column="ids", **wanted) == expected
    np.save(tmp_path / "rows.npy", flat.reshape(2, 5))
    assert parts_of(sequences(tmp_path / "rows.npy")) == [[1, 2, 3, 4], [9], [5, 9, 6], [70_000, 9]]


def test_a_file_that_could_be_misread_is_refused(tmp_path):
    prefix = write_megatron(tmp_path / "m", [[[1, 2, 3]], [[4, 5]]])
    assert len(sequences(prefix)) == 2
    index = (tmp_path / "m.idx").read_bytes()
    write_megatron(tmp_path / "other", [[[1]], [[2, 3, 4, 5]]])
    (tmp_path / "other.idx").replace(tmp_path / "m.idx")
    assert parts_of(sequences(prefix)) == [[1], [2, 3, 4], [5]]
    for contents, words in [
        (index[:-20], "is cut short"),
        (b"0 10\n" * 9, "not an index of Megatron's"),
    ]:
        (tmp_path / "m.idx").write_bytes(contents)
        assert words in sequences(prefix, status=2)
    (tmp_path / "m.idx").write_bytes(index)
    (tmp_path / "m.bin").write_bytes(bytes(12))
    assert "counts 10 bytes of tokens, but its .bin has 12" in sequences(prefix, status=2)
    assert "give 'token_dtype'" in sequences(tmp_path / "other.bin", status=2)
    assert "no whole number of int32" in sequences(
        tmp_path / "other.bin", token_dtype="int32", status=2
    )
    np.save(tmp_path / "floats.npy", np.zeros(3))
    assert "tokens are integers" in sequences(tmp_path / "floats.npy", status=2)
    pq.write_table(pa.table({"text": ["a"], "ids": [[1, None]]}), tmp_path / "a.parquet")
    for column, words in {
        None: "needs argument 'column'",
        "text": "not a list of",
        "ids": "row 0 has a null",
    }.items():
        assert words in sequences(tmp_path / "a.parquet", column=column, status=2)


def test_each_token_comes_once_across_ranks_and_resumes(tmp_path):
    for seed in range(6):
        draws, count, files = random.Random(seed), itertools.count(1), []
        arguments = {"packing": ["join", "best_fit", "none"][seed % 3], "random_shuffle": True}
        is_parquet, has_many = seed >= 3, arguments["packing"] != "none"
        arguments["sequence_length"] = 150 if has_many else 9
        for number in range(3):
            lengths = draws.choices(
                [0, 1, 2, 7, 40, 400],
                [9, 9, 9, 9, 9, 3 * has_many],
                k=1300 if has_many and not number else 15,
            )
            documents = [list(itertools.islice(count, length)) for length in lengths]
            files.append(tmp_path / f"{seed}-{number}")
            if is_parquet:
                pq.write_table(pa.table({"ids": documents}), files[-1], row_group_size=500)
                arguments |= {"column": "ids", "shuffle_window": 2}
            else:
                write_megatron(files[-1], [[document] for document in documents], "int32")
        whole = sequences(files, "--epochs=2", **arguments)
        whole, second = whole[: len(whole) // 2], whole[len(whole) // 2 :]
        every = list(range(1, next(count)))
        for epoch in (whole, second):
            assert sorted(token for part in parts_of(epoch) for token in part) == every
            assert all(part == list(range(part[0], part[-1] + 1)) for part in parts_of(epoch))
        assert whole != second and (sorted(whole) != sorted(second)) == (seed % 3 == 0)

        saved, seen = None, []
        for world, steps in [(3, 2), (1, 1), (2, 10**6)]:
            batch = draws.randrange(2, 5)
            for rank in range(world):
                place = tmp_path / f"{seed}-{world}-{rank}.at"
                saved and place.write_bytes(saved)
                flags = [f"--shard={rank}/{world}", f"--steps={steps}", f"--batch-size={batch}"]
                seen += sequences(files, *flags, f"--checkpoint={place}", **arguments)
            saved = place.read_bytes()
        assert sorted(seen) == sorted(whole)


def test_best_fit_wastes_little_and_cuts_no_short_document(tmp_path):
    lengths = np.random.default_rng(1).integers(1, 200, 700)
    prefix = write_megatron(
        tmp_path / "m", [[[n + 1] * length] for n, length in enumerate(lengths)]
    )
    packed = sequences(prefix, packing="best_fit", sequence_length=256)
    assert len(packed) * 256 < 1.01 * lengths.sum() and len(parts_of(packed)) == len(lengths)


def test_datasets_mix_by_their_weights(tmp_path):
    paths = [write_megatron(tmp_path / str(n), [[[n] * 5]] * size) for n, size in [(1, 81), (2, 8)]]
    mixed = sequences(paths, weights=[1, 3], samples_per_epoch=80, random_shuffle=True)
    assert collections.Counter(max(tokens) for tokens, _, _ in mixed) == {1: 20, 2: 60}
    assert not any({1, 2} <= set(tokens) for tokens, _, _ in mixed)


def test_buckets_bring_like_lengths_together_in_every_reader(tmp_path):
    lengths = random.Random(1).sample(range(1, 101), 100)
    words = ["é" * length for length in lengths]
    write_megatron(tmp_path / "m", [[[1] * length] for length in lengths])
    (tmp_path / "a.csv").write_text("\n".join(["text", *words]))
    pq.write_table(pa.table({"text": words}), tmp_path / "a.parquet")
    (tmp_path / "a.tar").write_bytes(tar_of({f"{n}.txt": word for n, word in enumerate(words)}))
    common = {"random_shuffle": True, "bucket_size": 8}
    alone = sequences(
        tmp_path / "m",
        "--epochs=2",
        packing="none",
        sequence_length=100,
        bucket_by="length",
        **common,
    )
    found = [len(tokens) for tokens, _, _ in alone]
    assert (
        sorted(found[:100]) == sorted(found[100:]) == sorted(lengths) and found[:100] != found[100:]
    )
    buckets = [found[start : start + 8] for start in range(0, 96, 8)]
    assert all(max(bucket) - min(bucket) < 12 for bucket in buckets) and buckets != sorted(buckets)
    for reader, output, arguments in [
        ("manifest", "text", {"paths": tmp_path / "a.csv", "columns": "text", "types": "text"}),
        ("parquet", "text", {"paths": tmp_path / "a.parquet", "columns": "text"}),
        ("webdataset", "txt", {"paths": tmp_path / "a.tar", "ext": "txt"}),
    ]:
        (samples,) = read(
            reader, [output], "--batch-size=3", bucket_by=f"len({output})", **common, **arguments
        )
        assert list(map(len, texts(samples))) == found[:100]


def test_written_tokens_are_megatrons_and_nodes_read_them_alike(tmp_path, pool):
    documents = [list(range(number, 50 * number)) for number in range(30)]
    pq.write_table(pa.table({"ids": documents}), tmp_path / "a.parquet")
    ops = {"in": {"op": "readers.parquet", "paths": tmp_path / "a.parquet", "columns": ["ids"]}}
    ops["out"] = {
        "op": "writers.tokens",
        "inputs": ["in"],
        "path": tmp_path / "out",
        "dtype": "uint16",
    }
    ops["out"] |= {"samples_per_shard": 20, "document_end": 7}
    headrace("run", pipeline_file(tmp_path, ops, ["in"]))
    write_megatron(tmp_path / "expected", [[[*document, 7]] for document in documents[20:]])
    for extension in ("bin", "idx"):
        written = tmp_path / "out" / f"shard-000001.{extension}"
        assert written.read_bytes() == (tmp_path / f"expected.{extension}").read_bytes()
    pool.add(), pool.add()
    example = ROOT / "examples" / "tokens.yaml"
    assert (
        run(example, tmp_path / "out", *pool.flags)["digest"]
        == run(example, tmp_path / "out")["digest"]
    )
    ops["out"] |= {"document_end": 65_536, "path": tmp_path / "wide"}
    assert "token 65536 does not fit uint16" in compute(ops, ["in"], status=1)
