# Offline preprocessing: scales photos down and stores them as WebDataset shards.
version: 1
batch_size: 64
params: {data: null, out: null, side: 256, shard: 1000}
ops:
  files: {op: readers.file, file_root: "${data}", random_shuffle: true}
  photo: {op: decoders.image, inputs: [files.data]}
  small: {op: resize, inputs: [photo], resize_shorter: "${side}"}
  store:
    op: writers.webdataset
    inputs: [small, files.label]
    ext: [jpg, cls]
    path: "${out}"
    samples_per_shard: "${shard}"
