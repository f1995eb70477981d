# @package _global_
# Error against chunk size, as in the paper's figure 3, but on Massachusetts. Offline.
name: chunk_size
methods: [test_set, reverse_testing_uncorrected, atc, doc, cbpe, importance_weighting, pape, doubly_robust]
method:
  reverse_testing_uncorrected:
    _target_: pape.baselines.ReverseTesting
    label: Reverse testing, uncorrected
    origin: paper
    correct_bias: false
models: [lightgbm]
chunks: {sizes: [100, 200, 500, 1000, 2000, 5000], step: 1000}
figures: [chunk_size]
