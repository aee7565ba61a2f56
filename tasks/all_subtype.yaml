title: Molecular subtype of acute lymphoblastic leukaemia
question: >-
  This sample was taken from a patient with acute lymphoblastic leukaemia on day 0.
  Which molecular subtype is it?

population:
  diagnosis: DIAGNOSIS//ALL

landmark:
  code: SAMPLE
  line: null

outcome:
  kind: class
  label: SUBTYPE                  # a row for each true subtype
  unknown: keep                   # a sample without one gets a prediction and a set, but no score

ranking: accuracy
alpha: [0.1]
split: {folds: 5}
subgroups: [dataset]

data: chiaretti
models: [logistic, forest]
