# Curvature makes the cost nearly blind to κ, at a price in memory and in work for each step.
name: second-order
n_samples: 5000
n_features: 50
condition_number: [10, 1000, 1e5]
model: [least_squares, logistic]
optimizer:
  - sgd
  - nesterov
  - {name: lbfgs, max_iter: 1, history_size: 10, line_search_fn: strong_wolfe}
  - bfgs
  - newton
lr: auto
steps: 1000
tolerance: 1e-6
stop_at_tolerance: true
seed: {min: 0, max: 4}
