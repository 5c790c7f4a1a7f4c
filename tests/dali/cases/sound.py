"""Operators on sound."""

from checks import check, rounded

check(
    "audio_resample",
    lambda f, k: [
        f(k.sound, in_rate=16000, out_rate=22050),
        f(k.sound, scale=0.9),
        f(k.sound, out_length=k.each(2000, 1300, dtype="i8")),
    ],
    within=0.05,
    note="another window; float32 only",
)
rounded(
    "preemphasis_filter",
    lambda f, k: f(k.table),
    lambda f, k: [
        f(k.sound + 1),
        f(k.sound + 1, preemph_coeff=0.5, border="zero"),
        f(k.sound + 1, border="reflect"),
    ],
)
check(
    "nonsilent_region",
    lambda f, k: [
        *f(k.sound, window_length=64),
        *f(k.sound, cutoff_db=-12, window_length=256, reference_power=0.5),
    ],
)
rounded(
    "spectrogram",
    lambda f, k: f(k.sound[k.newaxis], window_length=64, window_step=300),
    lambda f, k: [
        f(k.sound, nfft=128, window_length=100, window_step=160),
        f(k.sound, window_length=64, window_step=200, power=1, layout="tf"),
    ],
    lambda f, k: [
        f(k.sound, nfft=128, window_length=80, window_step=170, center_windows=False),
        f(
            k.sound + 1,
            window_length=4,
            window_step=99,
            window_fn=[1, 2, 3, 1],
            reflect_padding=False,
        ),
    ],
)
rounded("power_spectrum", lambda f, k: [f(k.sound[700:764]), f(k.table, nfft=8, axis=1, power=1)])
rounded(
    "mel_filter_bank",
    lambda f, k: [
        f(k.spectrum, nfilter=6, sample_rate=16000),
        f(k.spectrum, nfilter=5, freq_low=300, freq_high=9000, mel_formula="htk", normalize=False),
    ],
)
rounded(
    "mfcc",
    lambda f, k: [
        f(k.spectrum, n_mfcc=7),
        f(k.fn.transpose(k.spectrum, perm=[1, 0]), n_mfcc=3, axis=1, normalize=True, lifter=2),
    ],
    note="`dct_type` 2 only",
)
rounded(
    "to_decibels",
    lambda f, k: [f(k.spectrum), f(k.spectrum, multiplier=20, reference=3, cutoff_db=-5)],
)
