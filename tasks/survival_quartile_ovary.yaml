title: Quartile of survival in ovarian cancer
question: >-
  This patient was diagnosed with ovarian cancer on day 0.
  In which quartile of such patients' overall survival will she fall, from Q1 (the shortest) to Q4 (the longest)?

population:
  diagnosis: DIAGNOSIS//ovary

landmark:                         # registries such as SEER do not date therapy
  code: DIAGNOSIS//ovary
  line: null

outcome:
  kind: ordinal
  quantiles: 4                    # of the development split's Kaplan-Meier curve
  death: MEDS_DEATH
  alive: LAST_CONTACT

split: {development: 0.75}
ranking: quadratic_kappa

data: ova
models: [proportional_odds, mlp, middle]
