# @package _global_
# What a few or late labels buy, on the streams: error against budget and against delay.
name: labels
designs: [streams]
methods: [test_set, cbpe, doubly_robust]
models: [linear, random_forest, lightgbm, xgboost]
default_metrics: {multiclass: [accuracy, f1]}
labels:
  policies: [none, random10, random25, random50, random100, random200,
             chosen10, chosen25, chosen50, chosen100, chosen200, late1, late3, late6]
aggregation: geometric
figures: []
