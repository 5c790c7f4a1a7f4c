# Speech recognition: 80 log-mel bands every 10 ms. DATA/speech.csv has the columns path and text.
version: 1
batch_size: 32
seed: 1
params: {data: null}
ops:
  rows:
    op: readers.manifest
    paths: "${data}/speech.csv"
    columns: [path, text]
    types: [file, text]
    random_shuffle: true
  sound: {op: decoders.audio, inputs: [rows.path], downmix: true, sample_rate: 16000}
  crisp: {op: preemphasis_filter, inputs: [sound.audio]}
  power: {op: spectrogram, inputs: [crisp], nfft: 512, window_length: 400, window_step: 160}
  mel: {op: mel_filter_bank, inputs: [power], nfilter: 80, sample_rate: 16000}
  decibels: {op: to_decibels, inputs: [mel], reference: 1, cutoff_db: -80}
  features: {op: normalize, inputs: [decibels], axis_names: t}
outputs: {features: features, text: rows.text}
