defaults:
  - schema
  - methods
  - models
  - _self_
  - experiment: quick

# --- keys ---
methods: [test_set, reverse_testing, cot, atc, doc, cbpe, importance_weighting, pape, doubly_robust]
models: null                # null: the four that need no PyTorch, or those that the data has scores of
tasks: null                 # null: all five, or employment alone if the shipped MA is the only state
states: [MA]                # postal codes, or [all]
source_states: []           # cross_state: train and reference
target_states: []           # cross_state: production
metrics: [accuracy, roc_auc, f1]
confidence: 0.95            # of the intervals; null for none
diagnostics: true           # measure each chunk's shift, and record warnings
seed: 0

data_dir: data              # census zips or a folktables folder; downloads land here
cache_dir: cache
output_dir: results/${name}
dry_run: false              # list what would be downloaded and computed
n_jobs: -1                  # workers; -1 for one a core
backend: local              # local or dask
dask:
  address: null             # of a running scheduler
  slurm: null               # settings of dask-jobqueue's SLURMCluster
  jobs: 1

designs: [years]            # years, massachusetts, covariate_shift, cross_state, table, synthetic
years:
  train: 2015
  reference: 2016
  production: [2017, 2018]
shuffle_production: false   # true takes file order out of the result
group_quarters: true        # false leaves their residents out
census:
  mirror: null              # URL that stands in for the Census Bureau's
  download: true
  use_shipped: true         # take MA employment from the package
custom_tasks: {}
chunks:
  sizes: [2000]
  step: null                # rows between starts; null for consecutive chunks
  min_reference: 3          # scenarios with fewer reference chunks are dropped
  se_samples: 500
draws:                      # covariate_shift and synthetic
  year: 2018                # also of cross_state
  strengths: [0, 0.5, 1, 2]
  chunks: 5                 # for each strength
  repeats: 3                # datasets, each split or generated afresh
  reference_rows: 20000     # synthetic only
table:                      # experiment=table
  path: null
  label: label
  partition: partition      # column of train, reference or production
  positive_label: null
  features: null            # null: the other columns, less ids and dates
  categorical: []           # text columns always are
  numeric: null             # if given, all other features are categorical
figures: [timeline, error_by_change]
published_table: false
