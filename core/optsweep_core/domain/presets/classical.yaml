# Classical test functions with known minima. The summary `profile` ranks the optimizers on them.
name: classical
model:
  - rosenbrock
  - freudenstein_roth
  - powell_badly_scaled
  - brown_badly_scaled
  - beale
  - helical_valley
  - box_3d
  - powell_singular
  - wood
  - variably_dimensioned
  - brown_almost_linear
  - discrete_boundary_value
  - broyden_tridiagonal
  - linear_full_rank
optimizer:
  - bfgs
  - {name: lbfgs, max_iter: 1, line_search_fn: strong_wolfe}
  - {name: adam, lr: [0.01, 0.1, 1]}
  - {name: nesterov, beta: 0.9, lr_scale: [0.3, 1, 3]}
steps: 500
stop_at_tolerance: true
