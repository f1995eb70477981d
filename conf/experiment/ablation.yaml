# @package _global_
# What each part of DoublyRobust and of PAPE contributes. Offline unless states= is given.
name: ablation
designs: [massachusetts, covariate_shift]
methods: [cbpe, pape, pape_isotonic, pape_logistic, pape_kliep, pape_logistic_ratio, doubly_robust]
chunks: {min_reference: 1}
figures: [ablation]
