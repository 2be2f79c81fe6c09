# The plug-in in sign_momentum.py, beside Adam.
name: sign-momentum
n_samples: 1000
n_features: 10
condition_number: [10, 1000]
optimizer: [adam, {name: sign_momentum, beta: [0.5, 0.9]}]
lr: [0.01, 0.1]
steps: 200
