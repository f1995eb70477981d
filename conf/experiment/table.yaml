# @package _global_
# Your own table, given by table.path, with or without ready-made scores.
name: table
designs: [table]
