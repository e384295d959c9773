# What releases 0.1.0 and 0.2.0 could write, whose run.json lists no files. This never changes.
calcium:
  "{}": report.html calcium.ipynb
  "tables/{}.csv": biases checks checks_by_age cohort conversion coverage estimates experiment
    models percentiles precision sensitivity set_aside stresses survivors table_ii validation
  "figures/{}.png": bias checks growth link people percentiles
  "individual/{}.csv": conversion people set_aside set_aside_model
composite:
  "{}": report.html composite.ipynb
  "tables/{}.csv": coefficients coverage estimates estimates_rank_2 explained filled levels outcomes
    published regressions set_aside validation
  "figures/{}.png": coefficients correlations explained levels regressions second weights
  "individual/{}.csv": scores set_aside set_aside_model
joint:
  "{}": report.html joint.ipynb
  "tables/{}.csv": associations bootstrap cohort estimates family_coverage process process_tests
    risk_groups set_aside set_aside_featured shared_effects shared_effects_all_markers sizes trials
    validation
  "figures/{}.png": carried_forward follow_up forest hdl_hazard overview pbc_residuals
    process_components process_hazard residuals
  "individual/{}.csv": risks set_aside set_aside_featured
pooling:
  "{}": report.html pooling.ipynb
  "tables/{}.csv": against_pymc broken covariances coverage deleted_marker estimates gaps imputation
    joint marker_correlations nafld nested ranks sensitivity set_aside studies study_correlations
    trajectories validation variance_ratios full_estimates full_fits full_trajectories
  "figures/{}.png": ages births by_covariate_[0-9]* by_study errors full idea published variances
    young
  "individual/{}.csv": imputed set_aside set_aside_model
stroke:
  "{}": report.html stroke.ipynb model.json
  "tables/{}.csv": cohort estimates factors_by_outcome history markers_by_outcome scores
    scores_larger scores_nafld scores_pbc set_aside set_aside_model terms thresholds trials
    validation welch
  "figures/{}.png": bands bayes calculators history patient_[01] roc_and_calibration trajectories
  "individual/{}.csv": set_aside set_aside_model
predict:
  "individual/{}": risks.csv set_aside.csv figures/person_[0-9]*.png
