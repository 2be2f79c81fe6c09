# optsweep run examples/matrix_factorization.yaml --plugin examples/matrix_factorization.py
name: matrix factorization
model: {name: matrix_factorization, rank: [3, 6]}
validation: 0.1
test: 0.1
optimizer:
  - {name: momentum, lr: [0.3, 1, 3]}
  - {name: adam, lr: [0.003, 0.01, 0.03]}
steps: 200
seed: [0, 1, 2]
