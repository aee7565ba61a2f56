# For a table with one row per patient: data=FILE data.label=COLUMN.
title: Predicting {outcome}
question: >-
  This is a patient's record as it stood on day 0. The outcome is {outcome}.
  Which class does this patient have?

population:
  diagnosis: [DIAGNOSIS, DIAGNOSIS//*]

landmark: {code: DIAGNOSIS//*, line: null}

outcome:
  kind: class
  name: the class
  label: LABEL                    # on an event table, the code of the rows that give it

ranking: auc
models: [logistic, forest, random]
