# @package _global_
# Every method, on Massachusetts and under covariate shift. Offline unless states= is given.
name: leaderboard
designs: [massachusetts, covariate_shift]
methods: [test_set, reverse_testing, cot, atc, doc, cbpe, importance_weighting, pape, doubly_robust,
          average_confidence, cott, classwise_atc, classwise_doc, label_shift_em, bbse,
          importance_weighting_kliep, pape_kliep]
chunks: {min_reference: 1}
figures: [error_by_change]
