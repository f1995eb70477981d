# @package _global_
# What each part of DoublyRobust and of PAPE contributes. Offline unless states= is given.
name: ablation
designs: [massachusetts, covariate_shift]
methods: [cbpe, pape, pape_isotonic, pape_logistic, pape_kliep, pape_logistic_ratio, doubly_robust,
          doubly_robust_no_trees, doubly_robust_no_linear, doubly_robust_score_only,
          doubly_robust_no_correction, doubly_robust_no_shrinking]
chunks: {min_reference: 1}
figures: [ablation]
