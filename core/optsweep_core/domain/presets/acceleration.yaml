# Momentum turns a cost that grows as κ into one that grows as √κ.
name: acceleration
n_samples: 1e5
n_features: 100
condition_number: [10, 100, 1000, 1e4]
largest_eigenvalue: 1
optimizer: [sgd, momentum, heavy_ball, nesterov, {name: nesterov, schedule: convex}]
lr: auto
steps: 1e5
tolerance: 1e-8
stop_at_tolerance: true
seed: {min: 0, max: 4}
