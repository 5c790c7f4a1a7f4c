# Classification as DeiT and ConvNeXt train: RandAugment, and MixUp with soft labels.
version: 1
batch_size: 64
seed: 1
params: {data: null, classes: 1000}
ops:
  files: {op: readers.file, file_root: "${data}", random_shuffle: true}
  photo: {op: decoders.image, inputs: [files.data]}
  window: {op: random_resized_crop, inputs: [photo], size: 224}
  heads: {op: random.coin_flip}
  mirrored: {op: flip, inputs: [window], horizontal: {from: heads}}
  augmented: {op: rand_augment, inputs: [mirrored], n: 2, m: 9}
  normalized:
    op: crop_mirror_normalize
    inputs: [augmented]
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
  target: {op: one_hot, inputs: [files.label], num_classes: "${classes}"}
  mixed: {op: mixup, inputs: [normalized, target], alpha: 0.8}
outputs: {image: mixed.image, label: mixed.label}
