# Each method's class and settings. `label` and `origin` are for the report; the rest go to the constructor.
# With `_features_: false`, a method gets the scores alone.
method:
  test_set: {_target_: pape.baselines.TestSet, label: Test set, origin: paper}
  reverse_testing: {_target_: pape.baselines.ReverseTesting, label: Reverse testing, origin: paper}
  cot: {_target_: pape.baselines.COT, label: COT, origin: paper}
  atc: {_target_: pape.baselines.ATC, label: ATC, origin: paper}
  doc: {_target_: pape.baselines.DoC, label: DoC, origin: paper, n_samples: 200}
  cbpe: {_target_: pape.CBPE, label: CBPE, origin: paper, calibrator: auto}
  importance_weighting:
    {_target_: pape.baselines.ImportanceWeighting, label: Importance weighting, origin: paper, density_ratio: boosted}
  pape: {_target_: pape.PAPE, label: PAPE, origin: paper, density_ratio: boosted, calibrator: boosted}

  doubly_robust: {_target_: pape.DoublyRobust, label: Doubly robust, origin: ours}
  tracker: {_target_: pape.Tracker, label: Tracker, origin: ours}

  dle: {_target_: pape.baselines.DLE, label: DLE, origin: literature}
  labels_alone: {_target_: pape.baselines.LabelsAlone, label: Labels alone, origin: literature}
  latest_labelled: {_target_: pape.baselines.LatestLabelled, label: Latest labelled chunk, origin: literature}
  ppi: {_target_: pape.baselines.PPI, label: PPI++, origin: literature}
  active_inference: {_target_: pape.baselines.ActiveInference, label: Active inference, origin: literature}
  stratified_audit: {_target_: pape.baselines.StratifiedAudit, label: Stratified audit, origin: literature}
  pooled_labels: {_target_: pape.baselines.PooledLabels, label: Pooled labels, origin: literature}
  pooled_residuals: {_target_: pape.baselines.PooledResiduals, label: Pooled residuals, origin: literature}
  pooled_residuals_late:  # its best settings on the tuning streams with all labels, three chunks late
    _target_: pape.baselines.PooledResiduals
    label: Pooled residuals, set for late labels
    origin: literature
    decay: 0.7
    prior_rows: 25
  recent_residual: {_target_: pape.baselines.RecentResidual, label: Recent residual, origin: literature}
  wait_for_maturity: {_target_: pape.baselines.WaitForMaturity, label: Waiting for maturity, origin: literature}
  wait_until_due:
    {_target_: pape.baselines.WaitForMaturity, label: Waiting until due, origin: literature, until_due: true}
  completeness: {_target_: pape.baselines.Completeness, label: Labels over completeness, origin: literature}

  average_confidence: {_target_: pape.baselines.AverageConfidence, label: Average confidence, origin: literature}
  cott: {_target_: pape.baselines.COTT, label: COTT, origin: literature}
  classwise_atc: {_target_: pape.baselines.ClasswiseATC, label: Classwise ATC, origin: literature}
  classwise_doc: {_target_: pape.baselines.ClasswiseDoC, label: Classwise DoC, origin: literature}
  disagreement: {_target_: pape.baselines.Disagreement, label: Disagreement, origin: literature}
  agreement_on_the_line: {_target_: pape.baselines.AgreementOnTheLine, label: Agreement-on-the-line, origin: literature}
  label_shift_em: {_target_: pape.baselines.LabelShiftEM, label: Label shift (EM), origin: literature}
  bbse: {_target_: pape.baselines.BBSE, label: BBSE, origin: literature}
  importance_weighting_kliep:
    _target_: pape.baselines.ImportanceWeighting
    label: Importance weighting, KLIEP
    origin: literature
    density_ratio: kliep
  pape_kliep: {_target_: pape.PAPE, label: "PAPE, KLIEP", origin: literature, density_ratio: kliep}

  pape_isotonic: {_target_: pape.PAPE, label: "PAPE, isotonic calibrator", origin: variant, calibrator: isotonic}
  pape_logistic: {_target_: pape.PAPE, label: "PAPE, logistic calibrator", origin: variant, calibrator: logistic}
  pape_logistic_ratio: {_target_: pape.PAPE, label: "PAPE, logistic ratio", origin: variant, density_ratio: logistic}
  doubly_robust_no_trees:
    {_target_: pape.DoublyRobust, label: "Doubly robust, no trees", origin: variant, base_learners: [linear]}
  doubly_robust_no_linear:
    {_target_: pape.DoublyRobust, label: "Doubly robust, no linear part", origin: variant, base_learners: [trees]}
  doubly_robust_score_only:
    {_target_: pape.DoublyRobust, label: "Doubly robust, score alone", origin: variant, base_learners: []}
  doubly_robust_no_correction:
    {_target_: pape.DoublyRobust, label: "Doubly robust, no correction", origin: variant, correction_sd: 0}
  doubly_robust_no_shrinking:
    {_target_: pape.DoublyRobust, label: "Doubly robust, no shrinking", origin: variant, correction_sd: 1000}
  doubly_robust_no_features:
    {_target_: pape.DoublyRobust, label: "Doubly robust, no features", origin: variant, _features_: false}
  tracker_no_features: {_target_: pape.Tracker, label: "Tracker, no features", origin: variant, _features_: false}

  oracle_weights: {_target_: pape.experiments.oracles.OracleWeights, label: "Oracle: true weights", origin: oracle}
  oracle_probabilities:
    {_target_: pape.experiments.oracles.OracleProbabilities, label: "Oracle: true probabilities", origin: oracle}
