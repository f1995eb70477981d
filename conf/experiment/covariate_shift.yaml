# @package _global_
# Real labels under pure covariate shift, from pooled states. Offline unless states= is given.
name: covariate_shift
designs: [covariate_shift]
chunks: {min_reference: 1}
figures: [by_strength, error_by_change]
