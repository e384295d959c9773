# A twenty-fifth of the women in seven synthetic cohorts shaped like those of Aghabazaz et al. (2025).
data: visits.csv
columns: {id: id, study: cohort, age: age}
markers: [sbp, dbp, bmi, cholesterol, glucose, hdl, triglycerides]
log: [glucose, triglycerides]
covariates: [black, education]
trends: [born]
imputations: 5
impute_ages: [25]
