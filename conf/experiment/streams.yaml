# @package _global_
# Fifteen real streams in time order, five for each problem. Offline; needs the extra "streams".
name: streams
designs: [streams]
methods: [test_set, cbpe, importance_weighting, pape, doubly_robust, tracker]
models: [linear, random_forest, lightgbm, xgboost]
default_metrics: {multiclass: [accuracy, f1]}
aggregation: geometric
figures: [streams]
