"""A whole file gives all its samples, whatever its header says, and a cut one gives none."""

import io
import struct

import numpy as np
import pytest
import soundfile
from handmade_images import replaced
from pipelines import assert_near, each
from videos import X264, ffmpeg, source

RATE = 48_000
TIMES = np.arange(3 * RATE) / RATE
SOUND = 0.4 * np.sin(np.outer(TIMES * (1 + TIMES), [900, 1500]))
LOSSLESS = {
    "a.wav": "",
    "a.flac": "",
    "alac.m4a": "-c:a alac -movflags faststart",
    "flac.mka": "-c:a flac",
    "pcm.m2ts": "-c:a pcm_bluray",
}
LOSSY = {
    "a.mp3": "",
    "vbr.mp3": "-q:a 4",
    "low.mp3": "-ar 22050 -b:a 16k",
    "a.aac": "-aac_pns 0",
    "a.m4a": "-aac_pns 0 -movflags faststart",
    "opus.webm": "-c:a libopus",
    "opus_16k.webm": "-ar 16000 -c:a libopus",
    "aac.ts": "-c:a aac -aac_pns 0",
    "latm.ts": "-c:a aac -aac_pns 0 -mpegts_flags latm",
    "probed.m2ts": "-c:a aac -aac_pns 0",
    "vorbis.webm": "-c:a libvorbis",
}
OGG = {"a.ogg": "-c:a libvorbis", "a.opus": "-c:a libopus"}


@pytest.fixture
def written(tmp_path):
    soundfile.write(tmp_path / "source.wav", SOUND, RATE, "PCM_24")

    def write(name, options=""):
        known = LOSSLESS | LOSSY | OGG
        ffmpeg("-i", tmp_path / "source.wav", options or known.get(name, ""), tmp_path / name)
        return (tmp_path / name).read_bytes()

    return write


def decode(*files, status=0, **arguments):
    samples = [np.frombuffer(file, np.uint8) for file in files]
    found = each("decoders.audio", samples, outputs=["audio"], status=status, **arguments)
    return found if status else found[0]


def test_each_format_gives_what_ffmpeg_does_and_lossless_ones_exactly(written, tmp_path):
    names = [*LOSSLESS, *LOSSY, "film.mp4"]
    files = [written(name, f"{source()} {X264}" * (name == "film.mp4")) for name in names]
    for name, sound in zip(names, decode(*files), strict=True):
        expected = np.frombuffer(ffmpeg("-i", tmp_path / name, "-f f32le -"), "f4").reshape(-1, 2)
        print(name)
        assert_near(sound, expected, 0 if name in LOSSLESS else 1e-5)


def test_a_window_is_that_part_of_the_whole(written):
    names = [*LOSSLESS, *LOSSY, *OGG]
    files = [written(name) for name in names]
    whole = decode(*files)
    for arguments in (
        {"offset": 1.24, "duration": 0.5},
        {"duration": 0.1},
        {"offset": 2.9},
        {"offset": 2.5, "duration": 9},
    ):
        for name, all_of_it, window in zip(names, whole, decode(*files, **arguments), strict=True):
            rate = 22_050 if name == "low.mp3" else RATE
            expected = all_of_it[round(rate * arguments.get("offset", 0)) :]
            print(name, arguments)
            # Opus only converges.
            tolerance = 1e-2 if "opus" in name else 1e-6
            assert_near(window, expected[: round(rate * arguments.get("duration", 9))], tolerance)
    for name in ("a.flac", "a.mp3"):
        (last,) = decode(files[names.index(name)], duration=0.25, window_pos=1)
        assert_near(last, whole[names.index(name)][-RATE // 4 :], 1e-6)
    assert "no sound in that window" in decode(files[0], offset=3, status=1)


def test_a_piece_that_was_copied_out_of_a_file_is_whole(written, tmp_path):
    for name in ("a.flac", "a.ogg", "a.opus", "a.mp3"):
        written(name)
        for before, after in (("-ss 1.1", ""), ("", "-ss 1.1"), ("", "-t 1.9")):
            piece = tmp_path / f"piece-{name}"
            ffmpeg(before, "-i", tmp_path / name, after, "-c copy", piece)
            expected = np.frombuffer(ffmpeg("-v quiet -i", piece, "-f f32le -"), "f4")
            (whole,) = decode(piece.read_bytes())
            print(name, before, after)
            # The libraries differ on whether a first or last block counts.
            assert abs(len(whole) - len(expected) // 2) <= 1024
            (window,) = decode(piece.read_bytes(), offset=1.25, duration=0.25)
            assert_near(window, whole[60_000:72_000], 1e-2 if name == "a.opus" else 1e-6)


def test_a_cut_file_is_a_bad_sample_even_outside_the_window(written):
    for name in [*LOSSLESS, *LOSSY, *OGG]:
        file = written(name)
        for cut in (file[: len(file) // 2 + 1], file[:-601]):
            for arguments in ({}, {"duration": 0.1}):
                assert "cannot decode the audio" in decode(cut, status=1, **arguments), name
    file = written("a.mp3")
    assert "truncated" in decode(file[: -384 * 20], status=1)  # Just between two frames.


def test_an_mp3_is_whole_whatever_surrounds_it_or_its_header_says(written):
    clean = written("a.mp3", "-id3v2_version 0")
    counts = clean.index(b"Info") + 8
    tag = b"ID3\3\0\0\0\0\x10\0" + b"\xff\xfb\x94\0" * 512
    same = [
        bytes(200) + clean,
        tag + tag + clean + b"TAG" + bytes(125),
        replaced(clean, counts + 4, struct.pack(">I", 10 * len(clean))),
    ]
    miscounted = [replaced(clean, counts, struct.pack(">I", frames)) for frames in (9, 9999)]
    headless = written("b.mp3", "-q:a 4 -write_xing 0 -id3v2_version 0")
    expected, *found = decode(
        clean, *same, *miscounted, headless, headless + tag[:10] + bytes(2048) + headless
    )
    assert len(expected) == 3 * RATE
    for sound in found[:3]:
        assert_near(sound, expected)
    for sound in found[3:5]:
        assert_near(sound[: len(expected)], expected)
    assert 3 * RATE <= len(found[5]) < 3.1 * RATE and len(found[6]) == 2 * len(found[5])


def test_a_wav_is_whole_whatever_its_header_says():
    samples = np.int16(SOUND[:, 0] * 32768)
    size = samples.nbytes

    def wav(outer, inner, tail=b""):
        form = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, RATE, 2 * RATE, 2, 16)
        head = b"RIFF" + struct.pack("<I", outer) + form + b"data" + struct.pack("<I", inner)
        return head + samples.tobytes() + tail

    files = [wav(size + 36, size + 16), wav(size + 44, size + 44), wav(2**32 - 1, 2**32 - 1)]
    files += [
        wav(36, 0),
        wav(0, 0),
        wav(9036, 9000),
        wav(size + 36, size, b"LIST\0\x20\0\0" + b"x" * 8192),
    ]
    for sound in decode(*files):
        assert_near(sound[:, 0], samples / 32768)
    assert "truncated" in decode(wav(size + 36, size)[:-2], status=1)


def test_a_flac_is_whole_whatever_its_header_says():
    file = io.BytesIO()
    soundfile.write(file, np.full(5_000_000, 1 << 14, np.int16), 16_000, format="FLAC")
    honest = file.getvalue()
    # 64 billion frames would need more memory than any machine has.
    lies = [
        replaced(honest, 21, b"\xff"),
        replaced(honest, 23, b"\0"),
        replaced(honest, 22, bytes(4)),
    ]
    for sound in decode(honest, honest + b"TAG" + bytes(125), *lies):
        assert sound.shape == (5_000_000, 1) and (sound == 0.5).all()
    for sound in decode(*lies, offset=312, duration=0.25):
        assert sound.shape == (4000, 1)
    for sound in decode(honest, *lies, offset=1):
        assert sound.shape == (5_000_000 - 16_000, 1)


def test_an_ogg_needs_no_last_mark_and_may_be_several(written):
    for name in OGG:
        file = written(name)
        last = file.rindex(b"OggS")
        page = replaced(replaced(file[last:], 5, b"\0"), 22, bytes(4))
        checksum = 0
        for byte in page:
            checksum ^= byte << 24
            for _ in range(8):
                checksum = (checksum << 1 ^ 0x4C11DB7 * (checksum >> 31)) & 0xFFFFFFFF
        unmarked = file[:last] + replaced(page, 22, struct.pack("<I", checksum))
        expected, same, twice = decode(file, unmarked, file + file)
        assert len(expected) == 3 * RATE
        assert_near(same, expected)
        assert_near(twice, np.concatenate([expected, expected]))
