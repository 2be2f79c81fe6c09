# The study with the largest eigenvalue held at 100, so that κ no longer changes the scale.
name: paper-fixed-scale
n_samples: [1e3, 1e4, 1e5]
n_features: [10, 100, 1000]
condition_number: [10, 100, 1e4]
largest_eigenvalue: 100
optimizer: [sgd, momentum, adam, lbfgs]
lr: [0.001, 0.01, 0.1]
steps: 50
divergence_threshold: 1e6
seed: {min: 0, max: 4}
