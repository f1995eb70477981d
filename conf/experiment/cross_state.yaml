# @package _global_
# Reference from some states, production from others: the concept shifts too.
name: cross_state
designs: [cross_state]
source_states: [DE, HI, ID, ME, MT]
target_states: [ND, SD, VT, WY]
chunks: {min_reference: 1}
