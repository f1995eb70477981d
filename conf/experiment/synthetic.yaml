# @package _global_
# Synthetic data with known truth: where each method holds and where it breaks. Offline.
name: synthetic
designs: [synthetic]
methods: [test_set, reverse_testing, cot, atc, doc, cbpe, importance_weighting, pape, doubly_robust,
          label_shift_em, oracle_weights, oracle_probabilities]
draws: {strengths: [0.5, 1, 1.5, 2], chunks: 10, repeats: 5}
figures: [conditions]
problems: [binary]  # or multiclass, regression
