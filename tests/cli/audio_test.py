"""Sound, against libsndfile's writer and NumPy."""

import io

import numpy as np
import soundfile
from pipelines import apply, assert_near, each, refusal


def tone(rate, seconds=0.5):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)).astype("f4")


def encoded(sound, form, rate=22050):
    file = io.BytesIO()
    soundfile.write(file, sound, rate, format=form)
    return np.frombuffer(file.getvalue(), np.uint8)


def decode(file, **arguments):
    return each("decoders.audio", [file], outputs=["audio", "sample_rate"], **arguments)


def test_wav_flac_and_ogg_decode_unless_cut_short():
    stereo = np.random.default_rng(0).uniform(-0.5, 0.5, (30000, 2))
    for form in ("WAV", "FLAC", "OGG"):
        file = encoded(stereo, form)
        expected = soundfile.read(io.BytesIO(file), dtype="float32")[0]
        (sound,), (rate,) = decode(file)
        assert_near(sound, expected)
        assert rate == 22050
        assert_near(decode(file, downmix=True)[0][0], expected.mean(1), 1e-7)
        assert_near(decode(file, dtype="int16")[0][0], (expected * 32768).clip(-32768, 32767), 0.5)
        for size in (10, file.size // 2, file.size - 50):
            assert "(sample 0)" in decode(file[:size], status=1), (form, size)


def test_resampling_keeps_a_tone():
    for found in (
        apply("audio_resample", tone(22050), in_rate=22050, out_rate=16000),
        decode(encoded(tone(22050), "WAV"), downmix=True, sample_rate=16000)[0][0],
    ):
        assert_near(found[200:-200], tone(16000)[200:-200], 1e-4)
    assert "a ratio of 1024" in refusal(
        "audio_resample", tone(99), in_rate=1, out_rate=1e6, status=1
    )


def test_preemphasis():
    sound = np.float32([1, 2, 4])
    for border, first in (("zero", 1), ("clamp", 0.5), ("reflect", 0)):
        assert_near(
            apply("preemphasis_filter", sound, preemph_coeff=0.5, border=border), [first, 1.5, 3]
        )


def test_spectrogram():
    sound = np.random.default_rng(1).normal(size=5000).astype("f4")
    for size, nfft, padding in (
        (5000, 512, "reflect"),
        (90, 400, "reflect"),
        (1, 1024, "reflect"),
        (700, 512, "constant"),
        (5000, 402, None),
    ):
        padded = np.pad(sound[:size], nfft // 2, padding) if padding else sound[:size]
        frames = np.lib.stride_tricks.sliding_window_view(padded, nfft)[::160]
        expected = np.abs(np.fft.rfft(frames * np.pad(np.hanning(401)[:-1], (nfft - 400) // 2))).T
        options = {
            "nfft": nfft,
            "window_length": 400,
            "window_step": 160,
            "center_windows": bool(padding),
            "reflect_padding": padding == "reflect",
        }
        for power in (1, 2):
            assert_near(
                apply("spectrogram", sound[:size], power=power, **options),
                expected**power,
                1e-5 * expected.max() ** power,
            )
    assert "downmix" in refusal("spectrogram", sound.reshape(-1, 2))
    assert "too few" in refusal("spectrogram", sound[:9], center_windows=False, status=1)


def test_mel_decibels_and_mfcc():
    power = np.random.default_rng(2).uniform(0, 9, (257, 70)).astype("f4") ** 8
    edges = 700 * (10 ** (np.linspace(0, 2595 * np.log10(1 + 8000 / 700), 42) / 2595) - 1)
    filters = [np.interp(np.linspace(0, 8000, 257), edges[n : n + 3], [0, 1, 0]) for n in range(40)]
    mel = apply(
        "mel_filter_bank", power, nfilter=40, sample_rate=16000, mel_formula="htk", normalize=False
    )
    assert_near(mel, filters @ power, 1e-5 * mel.max())
    assert_near(
        apply("to_decibels", power, cutoff_db=-60),
        np.maximum(10 * np.log10(power / float(power.max())), -60),
        1e-4,
    )
    assert_near(apply("to_decibels", power[:1, :2] * 0), [[-200, -200]], 1e-4)
    logs = np.log(mel)
    expected = np.cos(np.pi * np.outer(np.arange(13), np.arange(40) + 0.5) / 40) @ logs
    assert_near(apply("mfcc", logs, n_mfcc=13), expected, 1e-5 * expected.max())
