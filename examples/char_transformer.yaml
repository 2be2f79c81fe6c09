# optsweep run examples/char_transformer.yaml --plugin examples/char_transformer.py
name: char transformer
model: char_transformer
optimizer:
  - {name: momentum, lr: [0.03, 0.1, 0.3]}
  - {name: adam, lr: [0.003, 0.01, 0.03]}
batch_size: 32
steps: 6
dtype: float32
seed: [0, 1]
