# @package _global_
# Labels that come one class first: the ten classification streams, with simulated delays.
name: delays
designs: [streams]
problems: [binary, multiclass]
methods: [test_set, doubly_robust]
models: [linear, random_forest, lightgbm, xgboost]
default_metrics: {multiclass: [accuracy, f1]}
labels:
  policies: [natural, natural2]
aggregation: geometric
figures: []
