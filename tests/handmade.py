"""Writers of formats that Debian's Python lacks."""

import io
import struct
import tarfile
from pathlib import Path

import numpy as np


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord(number):
    def field(tag, *parts):
        return bytes([tag << 3 | 2, sum(map(len, parts))]) + b"".join(parts)

    features = {
        b"image/encoded": (1, b"file %d" % number),
        b"score": (2, struct.pack("<f", number / 2)),
        b"label": (3, bytes([number])),
    }
    example = field(
        1,
        *(
            field(1, field(1, name), field(2, field(kind, field(1, value))))
            for name, (kind, value) in features.items()
        ),
    )
    length = struct.pack("<Q", len(example))
    return length + checksum(length) + example + checksum(example)


def run_length_bmp():
    """4 by 2 pixels: a run, a literal stretch and a jump."""
    pixels = bytes([4, 1, 0, 0, 0, 3, 0, 1, 0, 0, 0, 2, 1, 0, 0, 1])
    header = struct.pack("<IiiHHIIiiII", 40, 4, 2, 1, 8, 1, len(pixels), 0, 0, 2, 0) + bytes(
        range(8)
    )
    return b"BM" + struct.pack("<III", 62 + len(pixels), 0, 62) + header + pixels


def tar_of(members):
    """`members` are texts or bytes, by name."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, contents in members.items():
            contents = contents.encode() if isinstance(contents, str) else contents
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            tar.addfile(member, io.BytesIO(contents))
    return data.getvalue()


def labelled_tar(first, end, padding=0):
    """Samples whose `cls` is their number."""
    return tar_of({f"{number}.cls": str(number) + " " * padding for number in range(first, end)})


def write_megatron(prefix, documents, dtype="uint16"):
    """Each document is a list of sentences, and each of those a list of tokens."""
    sentences = [np.array(sentence, dtype) for document in documents for sentence in document]
    lengths = np.array([len(sentence) for sentence in sentences], "int32")
    offsets = (np.cumsum(lengths, dtype="int64") - lengths) * np.dtype(dtype).itemsize
    bounds = np.cumsum([0, *map(len, documents)], dtype="int64")
    code = {"uint16": 8, "int32": 4, "int64": 5}[dtype]
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(bounds))
    Path(f"{prefix}.idx").write_bytes(
        head + lengths.tobytes() + offsets.tobytes() + bounds.tobytes()
    )
    Path(f"{prefix}.bin").write_bytes(np.concatenate(sentences).tobytes())
    return prefix


def recordio(data, labels):
    """An image record of MXNet. One label stands in its header, and several after that."""
    several = labels if len(labels) > 1 else []
    body = struct.pack(f"<IfQQ{len(several)}f", len(several), labels[0], 0, 0, *several) + data
    return struct.pack("<II", 0xCED7230A, len(body)) + body + bytes(-len(body) % 4)
