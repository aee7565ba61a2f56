title: Interim PET response in Hodgkin lymphoma
question: >-
  This patient has classical Hodgkin lymphoma, and gene expression was measured in the diagnostic biopsy.
  Will the PET scan after two courses of ABVD be positive (Deauville score 4 or 5) or negative?

population:
  diagnosis: [DIAGNOSIS//geo, DIAGNOSIS//hodgkin]
  require:                        # complete clinical fields, as in the paper
    - code: STAGE_RANK
    - code: LMR>2.1

landmark: {code: SAMPLE, line: null}

outcome:
  kind: class
  label: INTERIM_PET_RESPONSE
  classes: [negative, positive]

evidence:
  include: [GENE//*, GENDER, AGE, STAGE_RANK, LMR>2.1]

split: {folds: 10, repeats: 5}
ranking: auc
metrics: [accuracy, precision, recall, specificity, f1]
subgroups: [GENDER, STAGE, LMR>2.1, {by: AGE, cuts: [30, 45]}]

data: {use: geo, accession: GSE132348}
models: [{use: logistic, max_cases: 2000}, svm_rfe, naive_bayes, random]   # each is fitted 50 times
