# On a ReLU network, poor conditioning breaks SGD and momentum at rates that Adam survives.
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
