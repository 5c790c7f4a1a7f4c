"""MXNet's RecordIO files and NeMo's manifests."""

import json
import struct

import pytest
from handmade import recordio
from pipelines import read, texts

MAGIC = struct.pack("<I", 0xCED7230A)
AS_SAVED = [
    lambda text: text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\ufeff" + text.rstrip(),
    lambda text: "\n" + text.replace("\n", "  \n\n"),
]


def write_records(folder, records, saved=str):
    (folder / "train.rec").write_bytes(b"".join(records))
    offsets = [sum(map(len, records[:number])) for number in range(len(records))]
    (folder / "train.idx").write_text(
        saved("".join(f"{key}\t{offset}\n" for key, offset in enumerate(offsets)))
    )
    return str(folder / "train.rec")


def in_two_parts(head, tail):
    """A writer cuts a record where its data holds the magic word."""
    body = struct.pack("<IfQQ", 0, 9, 0, 0) + head
    return b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(part)) + part
        for kind, part in ((1, body), (3, tail))
    )


@pytest.mark.parametrize("saved", AS_SAVED)
def test_records_come_with_their_labels(tmp_path, saved):
    records = [
        recordio(b"", [1, 2]),
        recordio(b"first image", [4]),
        in_two_parts(b"head", b"tail"),
        recordio(b"last", [5, 6]),
    ]
    data, labels = read("mxnet", ["data", "label"], path=write_records(tmp_path, records, saved))
    assert [*map(bytes, data)] == [b"first image", b"head" + MAGIC + b"tail", b"last"]
    assert [label.tolist() for label in labels] == [[4], [9], [5, 6]]


def test_a_wrong_index_or_a_cut_record_is_named(tmp_path):
    records = [recordio(b"first image", [4]), recordio(b"the second image, which is cut", [5])[:-9]]
    path = write_records(tmp_path, records)
    assert "the record at byte 44" in read("mxnet", ["data"], path=path, status=1)
    for index, words in [("0\t0\n1\tx\n", "train.idx:2"), ("0\t0\n1\t999\n", "past the end")]:
        (tmp_path / "train.idx").write_text(index)
        assert words in read("mxnet", ["data"], path=path, status=2)


@pytest.mark.parametrize("saved", AS_SAVED)
def test_a_manifest_names_sounds_and_filters_by_duration(tmp_path, saved):
    entries = [
        {"audio_filepath": f"{n}.wav", "duration": n + 1, "text": f"née {n}"} for n in range(4)
    ]
    for entry in entries:
        (tmp_path / entry["audio_filepath"]).write_text(entry["audio_filepath"])
    manifest = tmp_path / "train.json"
    manifest.write_text(
        saved("".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries))
    )
    data, text = read(
        "nemo_asr",
        ["data", "text"],
        manifest_filepaths=str(manifest),
        min_duration=2,
        max_duration=3,
    )
    assert (texts(data), texts(text)) == (["1.wav", "2.wav"], ["née 1", "née 2"])


@pytest.mark.parametrize(
    "line",
    ["[1]", '{"text": "a"}', '{"audio_filepath": "a", "offset": -1}', '{"audio_filepath": "a'],
)
def test_a_bad_line_of_a_manifest_is_named(tmp_path, line):
    (tmp_path / "train.json").write_text('{"audio_filepath": "a.wav"}\n' + line)
    assert "train.json:2" in read(
        "nemo_asr", ["text"], manifest_filepaths=str(tmp_path / "train.json"), status=2
    )
