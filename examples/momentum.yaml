# Where momentum stops being stable: a range of rates, an option as a factor, and three seeds.
name: momentum
n_samples: 2000
n_features: 20
condition_number: [10, 100, 1000]
optimizer:
  - sgd
  - {name: momentum, momentum: [0.5, 0.9]}
lr: {min: 1e-4, max: 1, count: 9, scale: log}
steps: 300
seed: {min: 0, max: 2}
