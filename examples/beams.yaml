# What scaling the columns does to stability. beams.csv is simulated, from the formula for
# a simply supported beam, with columns of very different sizes and two gaps.
name: beams
dataset: {file: beams.csv, target: deflection_mm}
standardize: [false, true]
optimizer:
  - {name: sgd, lr: 0.1}
  - {name: momentum, lr: 0.1}
  - lbfgs
  - newton
steps: 200
