# The study timed as published: on the real rows, in float32, with torch's own L-BFGS.
name: paper-measured
n_samples: [1e3, 1e4, 1e5]
n_features: [10, 100, 1000]
condition_number: [10, 100, 1e4]
optimizer: [sgd, momentum, adam, torch_lbfgs]
lr: [0.001, 0.01, 0.1]
steps: 50
divergence_threshold: 1e6
engine: rows
dtype: float32
