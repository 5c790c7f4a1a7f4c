"""The length in a sound's header, which decides how much memory the decoder asks for."""

import io

import numpy as np
import soundfile
from handmade_images import replaced
from pipelines import each


def test_an_unlikely_length_is_counted_before_it_is_believed():
    file = io.BytesIO()
    soundfile.write(file, np.full(5_000_000, 1 << 14, np.int16), 16_000, format="FLAC")
    honest = np.frombuffer(file.getvalue(), np.uint8)
    ((sound,),) = each("decoders.audio", [honest], outputs=["audio"])
    np.testing.assert_array_equal(sound.ravel(), np.full(5_000_000, 0.5))
    # 64 billion frames would need more memory than any machine has.
    damaged = np.frombuffer(replaced(file.getvalue(), 21, b"\xff"), np.uint8)
    message = each("decoders.audio", [damaged], outputs=["audio"], status=1)
    assert "(sample 0): cannot decode the audio: the file is truncated" in message
