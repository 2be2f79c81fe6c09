# The study's question, asked directly: at what rate does each optimizer break, as κ and n grow?
# The largest eigenvalue is tied to κ, as in the study, or else held at 100.
name: critical-lr
n_samples: [1e3, 1e5]
n_features: 10
condition_number: [10, 100, 1e3, 1e4]
largest_eigenvalue: [auto, 100]
optimizer: [sgd, momentum, {name: nesterov, beta: 0.9}]
steps: 1000
search: {kind: critical_lr, min: 1e-6, max: 1, scan: 13}
seed: {min: 0, max: 2}
