# ImageNet validation: torchvision's Resize(256), CenterCrop(224) and Normalize.
version: 1
batch_size: 64
params: {data: null}
ops:
  files: {op: readers.file, file_root: "${data}"}
  photo: {op: decoders.image, inputs: [files.data]}
  scaled: {op: resize, inputs: [photo], resize_shorter: 256}
  image:
    op: crop_mirror_normalize
    inputs: [scaled]
    crop: 224
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
outputs: {image: image, label: files.label}
