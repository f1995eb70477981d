# @package _global_
# Images of digits under synthetic corruptions, each a named domain. Offline.
name: digits
designs: [digits]
methods: [test_set, average_confidence, doc, atc, cot, cott, disagreement, agreement_on_the_line,
          cbpe, importance_weighting, pape, doubly_robust]
metrics: [accuracy]
figures: []
