# The analysis of Arbeev et al. (2025), on a synthetic family study.
data: visits.csv
subjects: people.csv
columns: {id: id, time: time, event_time: event_time, event: died, cluster: family, age_at_entry: age}
time_unit: years
markers:
  - "LPC 0:0/16:0"
  - "LPC 0:0/16:1"
  - "LPC 0:0/18:0"
  - "LPC 0:0/18:1"
  - "LPC 0:0/18:2"
  - "LPC 0:0/20:3"
  - "LPC 0:0/20:4"
  - "LPC 0:0/22:6"
  - "LPC 14:0/0:0"
  - "LPC 15:0/0:0"
  - "LPC 16:0/0:0"
  - "LPC 16:1/0:0"
  - "LPC 17:0/0:0"
  - "LPC 18:0/0:0"
  - "LPC 18:1/0:0"
  - "LPC 18:2/0:0"
  - "LPC 18:3/0:0"
  - "LPC 20:2/0:0"
  - "LPC 20:3/0:0"
  - "LPC 20:4/0:0"
  - "LPC 20:5/0:0"
  - "LPC 22:5/0:0"
  - "LPC 22:6/0:0"
featured: "LPC 15:0/0:0"
transform: [half_minimum, inverse_normal]
covariates: [age, male, denmark, low_education, smoker, apoe4,
             angina_drug, diabetes_drug, pressure_drug, lipid_drug]
hazard_covariates: [age, male, denmark, low_education, smoker, apoe4,
                    inactive, sppb, bmi, disease, pc1, pc2]
strata: [male]
test_together: [pc1, pc2]
trajectories_by: male
landmark: 9
horizon: 5
by: [male]
