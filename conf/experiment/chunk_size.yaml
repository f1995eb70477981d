# @package _global_
# Error against chunk size, the paper's figure 3. Offline.
name: chunk_size
methods: [test_set, cbpe, importance_weighting, pape, doubly_robust]
models: [lightgbm]
chunks: {sizes: [100, 200, 500, 1000, 2000, 5000], step: 1000}
figures: [chunk_size]
