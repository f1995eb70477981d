# @package _global_
# Six real streams of text, with TF-IDF and logistic regression. Needs the files of docs/streams.md.
name: text
designs: [text_streams]
methods: [test_set, average_confidence, doc, atc, cbpe, importance_weighting, pape, doubly_robust,
          doubly_robust_no_features, tracker, tracker_no_features]
models: [linear]
metrics: [accuracy]
labels: {policies: [none, random25]}
aggregation: geometric
figures: [streams]
