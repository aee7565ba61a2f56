# A spreadsheet with one row per patient and calendar dates.
#   harness plan task=os_breast,ttnt_breast data=examples/mappings/one_row_per_patient.yaml
subject: Patient
missing: [unknown]
tables:
  - file: one_row_per_patient.csv
    keep: [Hospital]
    events:
      - {code: MEDS_BIRTH, time: Born}
      - {code: DIAGNOSIS//breast, time: Diagnosed}
      - {columns: {STAGE: Stage, ECOG: ECOG}, time: Diagnosed}
      - {code: GRADE, value: Grade, time: Diagnosed, available: Pathology signed}
      - {code: LINE_OF_THERAPY, value: 1, time: First line}
      - {code: LINE_OF_THERAPY, value: 2, time: Second line}
      - {code: MEDS_DEATH, time: Last seen, where: {Status: dead}}
      - {code: LAST_CONTACT, time: Last seen, where: {Status: alive}}
