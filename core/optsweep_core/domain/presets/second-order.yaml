# Newton's cost is blind to κ, and that of BFGS grows far more slowly than gradient descent's.
name: second-order
n_samples: 5000
n_features: 50
condition_number: [10, 1000, 1e5]
model: [least_squares, logistic]
optimizer:
  - sgd
  - nesterov
  - {name: lbfgs, max_iter: 5, history_size: 20, line_search_fn: strong_wolfe, steps: 200}
  - bfgs
  - newton
lr: auto
steps: 1000
tolerance: 1e-6
stop_at_tolerance: true
seed: {min: 0, max: 4}
