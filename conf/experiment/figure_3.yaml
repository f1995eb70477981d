# @package _global_
# The paper's figure 3 on its own data, California. It reuses the downloads and the model of paper.
defaults: [chunk_size, _self_]
name: figure_3
states: [CA]
tasks: [employment]
metrics: [roc_auc]
