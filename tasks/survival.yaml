# For a table with one row per patient: data=FILE data.time=COLUMN data.event=COLUMN.
# On an event table, it follows each subject from their first diagnosis to death.
title: Predicting {outcome}
question: >-
  This is a patient's record as it stood on day 0. The outcome is {outcome}.
  How many days after day 0 will the event happen?

population:
  diagnosis: [DIAGNOSIS, DIAGNOSIS//*]

landmark: {code: DIAGNOSIS//*, line: null}

evidence:
  undated: [SEX, SEX//*, GENDER, GENDER//*]

horizon_days: null                # null: the last day with 10% at risk
ranking: uno_c

data: rotterdam_gbsg
models: [cox, forest, random]
