"""Writers of formats that Debian's Python lacks."""

import struct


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
