# At a constant step, SGD stalls at its noise floor while SAG, SAGA and SVRG reach the optimum.
name: variance-reduction
n_samples: 5000
n_features: 50
condition_number: [3, 30]
model: [least_squares, logistic]
# Each gets 150 passes over the data, since a step of SVRG takes five.
optimizer:
  - {name: sgd, batch_size: 1}
  - sag
  - saga
  - {name: svrg, steps: 30}
lr: auto
steps: 150
tolerance: 1e-10
stop_at_tolerance: true
seed: {min: 0, max: 4}
