# Action recognition: clips of 16 frames, 4 apart, with one window and one mirror for each clip.
version: 1
batch_size: 4
seed: 1
# Set `together` to the batch size to have the clips of a step share a decode.
params: {data: null, together: 1}
ops:
  clips:
    op: readers.video
    file_root: ${data}
    sequence_length: 16
    stride: 4
    step: 16
    random_shuffle: true
    clips_together: ${together}
  window: {op: random_resized_crop, inputs: [clips.frames], size: 224}
  heads: {op: random.coin_flip}
  clip:
    op: crop_mirror_normalize
    inputs: [window]
    mirror: {from: heads}
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
outputs: {clip: clip, label: clips.label}
