"""Operators against stored outputs of peers that Debian lacks; see fixtures/peers/make.py."""

import numpy as np
from conftest import ROOT
from pipelines import apply, assert_near, each


def stored(peer):
    with np.load(ROOT / "tests" / "fixtures" / "peers" / f"{peer}.npz") as archive:
        return dict(archive)


def outcomes(torchvision, op):
    """Every image that torchvision's policy can give. This undoes `outcomes` in make.py."""
    photo = torchvision["photo"]
    sources = torchvision[f"{op}_source_steps"].cumsum(2, np.uint8)
    moved = np.pad(photo, ((1, 0), (1, 0), (0, 0)))[sources[..., 0], sources[..., 1]]
    recoloured = photo + np.moveaxis(torchvision[f"{op}_changes"], -1, 0)
    return np.concatenate([moved, recoloured])


def test_colours_agree_with_dali():
    dali = stored("dali")
    for op, arguments in {
        "brightness_contrast": {"brightness": 1.3, "contrast": 0.6, "brightness_shift": -0.1},
        "hsv": {"hue": 40, "saturation": 1.4, "value": 0.8},
        "color_twist": {"hue": -70, "saturation": 0.5, "contrast": 1.5, "brightness": 1.1},
        "gaussian_blur": {"window_size": 7},
    }.items():
        assert_near(apply(op, dali["photo"], **arguments), dali[op], 1)


def test_audio_agrees_with_librosa():
    librosa = stored("librosa")

    def agree(found, expected):
        assert_near(found, expected, 1e-5 * np.abs(expected).max())

    flac, sound, power, mel, decibels = (
        librosa[name] for name in ("flac", "sound", "power", "mel", "decibels")
    )
    agree(
        apply("decoders.audio", flac, outputs=["audio"], downmix=True, sample_rate=16000)[0],
        librosa["decoded"],
    )
    agree(apply("audio_resample", sound, in_rate=8000, out_rate=44100), librosa["resampled"])
    agree(apply("spectrogram", sound, nfft=512, window_length=400, window_step=160), power)
    agree(
        apply("mel_filter_bank", power, nfilter=80, sample_rate=16000, freq_low=20, freq_high=7600),
        mel,
    )
    assert_near(apply("to_decibels", mel, cutoff_db=-20), decibels, 1e-4)
    agree(apply("mfcc", decibels, normalize=True, lifter=22), librosa["mfcc"])


def test_blur_and_policies_agree_with_torchvision():
    torchvision = stored("torchvision")
    photo = torchvision["photo"]
    assert_near(apply("gaussian_blur", photo, window_size=9), torchvision["gaussian_blur"], 1)
    for op, arguments in {"rand_augment": {"n": 1}, "trivial_augment_wide": {}}.items():
        candidates = outcomes(torchvision, op).astype("i2")
        for image in each(op, [photo] * 300, **arguments):
            assert (np.abs(candidates - image) > 1).mean((1, 2, 3)).min() < 0.02
