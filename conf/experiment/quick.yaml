# @package _global_
# Four of the paper's scenarios, on the shipped Massachusetts records. Offline.
name: quick
published_table: true
