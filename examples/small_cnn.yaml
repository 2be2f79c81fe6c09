# optsweep run examples/small_cnn.yaml --plugin examples/small_cnn.py
name: small cnn
model: small_cnn
optimizer:
  - {name: momentum, lr: [0.01, 0.1, 1]}
  - {name: adam, lr: [0.001, 0.01, 0.1]}
batch_size: 64
steps: 8
dtype: float32
seed: [0, 1, 2]
