# A SEER*Stat case listing, exported with variable names in the first line and labels in place of numeric codes.
# Written from SEER's documented conventions and not tested on a real export: check the names against your .dic file.
#   harness run task=os_breast data=seer.yaml data.folder=FOLDER
subject: Patient ID
encoding: cp1252
missing: [Blank(s), Unknown]
notes: >-
  The clock starts at diagnosis, not at first-line therapy. SEER's stage can draw on findings from the months after
  diagnosis. Survival is known in whole months, and is placed in the middle of its month.
tables:
  - file: export.txt
    # One tumour per patient. "One primary only" alone would select those who never got a second cancer.
    where:
      Site recode ICD-O-3/WHO 2008: Breast
      Sequence number: [One primary only, 1st of 2 or more primaries]
    unless: {Survival months: 9999}
    keep: [Year of diagnosis]
    events:
      - {code: DIAGNOSIS//breast, time: {days: 0}}
      - {code: LINE_OF_THERAPY, value: 1, time: {days: 0}}
      # Without plus_days, the deaths of month 0 would fall on the landmark and be excluded.
      - code: MEDS_DEATH
        time: &end {months: Survival months, plus_days: 15}
        where: {Vital status recode (study cutoff used): Dead}
      - code: LAST_CONTACT
        time: *end
        where: {Vital status recode (study cutoff used): Alive}
      # Surgery, radiation and chemotherapy are left out: they follow the diagnosis, so only survivors get them.
      - time: {days: 0}
        columns:
          AGE_GROUP: Age recode with <1 year olds
          SEX: Sex
          RACE: Race recode (W, B, AI, API)
          STAGE: Combined Summary Stage (2004+)
          OESTROGEN_RECEPTOR: ER Status Recode Breast Cancer (1990+)
          PROGESTERONE_RECEPTOR: PR Status Recode Breast Cancer (1990+)
