# On a small network, poor conditioning narrows the rates that work, and narrows Adam's least.
name: nonconvex
n_samples: 1000
n_features: 20
condition_number: [10, 1000]
model: mlp
width: 16
activation: [tanh, relu]
optimizer: [sgd, momentum, adam]
lr: [1e-4, 1e-3, 0.01, 0.1]
steps: 200
seed: {min: 0, max: 4}
