# A synthetic cohort shaped like that of Schalkamp et al. (2022).
data: visits.csv
columns: {id: id, time: time}
outcomes:
  [walk_subtracting_speed, walk_subtracting_cost, subtract_walking_speed, subtract_walking_cost,
   walk_crossing_speed, walk_crossing_cost, cross_walking_speed, cross_walking_cost,
   cerad_total, word_learning, word_recall, trails_sum, trails_difference]
higher_is_better:
  [walk_subtracting_speed, walk_subtracting_cost, subtract_walking_speed, subtract_walking_cost,
   walk_crossing_speed, walk_crossing_cost, cross_walking_speed, cross_walking_cost,
   cerad_total, word_learning, word_recall]
predictors:
  [age, female, education, bmi, muscle, hypertension, pack_years, nfl,
   relatives_parkinson, relatives_dementia]
ordinal:
  exercise: [0, 1, 2, 3, 4]
  alcohol: [0, 1, 2, 3, 4]
  gba: [0, 1, 2]
  snca: [0, 1, 2]
  apoe4: [0, 1, 2]
  mapt: [0, 1, 2]
