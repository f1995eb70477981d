# @package _global_
# The whole published benchmark: 50 states, 5 tasks, 5 models. Downloads 2.4 GB.
name: paper
states: [all]
models: [logistic_regression, random_forest, lightgbm, xgboost, ft_transformer]
census: {use_shipped: false}
published_table: true
