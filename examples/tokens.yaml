# Language modelling: shuffled documents, joined and cut. `data` is Megatron's prefix, or a folder.
version: 1
batch_size: 8
seed: 1
params: {data: null}
ops:
  text: {op: readers.tokens, paths: "${data}", sequence_length: 1024, random_shuffle: true}
outputs: {tokens: text.tokens, positions: text.positions, segments: text.segments}
