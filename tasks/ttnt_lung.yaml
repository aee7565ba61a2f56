title: Time to next treatment in lung cancer
question: >-
  This patient has lung cancer and starts first-line systemic therapy on day 0.
  How many days after day 0 will the patient start the next line of therapy or die, whichever comes first?

population:
  diagnosis: DIAGNOSIS//lung
  require: []                     # such as [{code: AGE, min: 18}]
  exclude: []                     # such as [{code: STAGE, among: [IV]}]

landmark:                         # the earliest such row that is not before the diagnosis
  code: LINE_OF_THERAPY
  line: 1

outcome:
  kind: time_to_event
  death: MEDS_DEATH
  next_line: 2
  review: LAST_TREATMENT_REVIEW
  alive: LAST_CONTACT
  cutoff: null                    # an administrative cutoff, such as 2024-12-31

evidence:                         # among the rows known at the landmark
  modalities: [ehr, pathology, radiology, expression]
  include: ["*"]
  exclude: []
  undated: [SEX, SEX//*, GENDER, GENDER//*]

horizon_days: 365
fallback_days: null               # null: the development split's restricted mean
ranking: uno_c
headline: lung                    # also scored as the mean of this cancer's tasks
endpoint: ttnt                    # and with the other cancers' patients
subgroups: []                     # such as [site, SEX, {by: AGE, cuts: [50, 65]}]

data: simulated
models: [cox, forest, text_probe, random]
