"""Writers of the image files that Pillow reads but does not write."""

import struct
import zlib

import numpy as np


def packed_rows(samples, bits, order):
    """`samples` are [height, width, channels]. Each row starts on a byte."""
    if bits % 8 == 0:
        return samples.astype(samples.dtype.newbyteorder(order)).tobytes()
    places = np.arange(bits)[::-1]
    spread = (samples.reshape(len(samples), -1, 1) >> places & 1).reshape(len(samples), -1)
    return np.packbits(spread.astype(np.uint8), axis=1).tobytes()


def tiff(samples, photometric, bits=None, order="<", planar=False, tile=0, deflate=False, tags=()):
    """In strips of 5 rows, unless `tile` gives a side. `tags` are further numbers, by tag."""
    height, width, channels = samples.shape
    bits = bits or 8 * samples.itemsize
    down, across = (tile, tile) if tile else (5, width)
    if tile:
        samples = np.pad(samples, [(0, -height % tile), (0, -width % tile), (0, 0)])
    pieces = [
        packed_rows(plane[top : top + down, left : left + across], bits, order)
        for plane in (np.split(samples, channels, 2) if planar else [samples])
        for top in range(0, height, down)
        for left in range(0, width, across)
    ]
    pieces = [zlib.compress(piece) if deflate else piece for piece in pieces]
    sizes = [len(piece) for piece in pieces]
    offsets = list(8 + np.cumsum([0, *sizes[:-1]]))
    fields = {256: [width], 257: [height], 258: [bits] * channels, 259: [8 if deflate else 1]}
    fields |= {262: [photometric], 277: [channels], 284: [2 if planar else 1]}
    fields |= {339: [1 + "uif".index(samples.dtype.kind)] * channels, **dict(tags)}
    if tile:
        fields |= {322: [tile], 323: [tile], 324: offsets, 325: sizes}
    else:
        fields |= {273: offsets, 278: [down], 279: sizes}
    body, directory = b"".join(pieces), struct.pack(order + "H", len(fields))
    for tag, values in sorted(fields.items()):
        kind, code = (1, "B") if isinstance(values, bytes) else (3, "H")
        data = struct.pack(f"{order}{len(values)}{code}", *values)
        if len(data) > 4:
            body, data = body + data, struct.pack(order + "I", 8 + len(body))
        directory += struct.pack(order + "HHI4s", tag, kind, len(values), data)
    magic = b"II*\0" if order == "<" else b"MM\0*"
    return magic + struct.pack(order + "I", 8 + len(body)) + body + directory + bytes(4)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def jpeg_segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def replaced(data, place, new):
    return data[:place] + new + data[place + len(new) :]
