# The monitored models' settings, where they are not their library's defaults.
model:
  logistic_regression: {max_iter: 200}
  linear: {max_iter: 1000}
  random_forest: {}
  lightgbm: {}
  xgboost: {tree_method: hist}
  ft_transformer:
    n_blocks: 3
    n_heads: 4
    batch_size: 512
    max_epochs: 120
    validation_share: 0.25
    patience: 5
    device: auto  # a GPU if there is one; or cpu, cuda, or one GPU such as cuda:1
