# On a network, the sharpness rises until it meets the limit that the rate sets, and stays there.
name: edge-of-stability
model: mlp
width: 32
depth: 2
n_samples: 200
n_features: 10
condition_number: 1
optimizer:
  - {name: sgd, lr: [0.05, 0.1]}
  - {name: adam, lr: [0.005, 0.01]}
steps: 3000
record: [sharpness, preconditioned_sharpness]
seed: {min: 0, max: 4}
