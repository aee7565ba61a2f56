# A SEER*Stat case listing of ovarian cancer, exported as for seer.yaml. The ordinal-loss study took the adults who
# were diagnosed in 2010 and 2011. Not tested on a real export: check the names against your .dic file.
#   harness run task=survival_quartile_ovary data=seer_ovary.yaml data.folder=FOLDER
subject: Patient ID
encoding: cp1252
missing: [Blank(s), Unknown]
notes: >-
  SEER's stage and grade can draw on findings from the months after diagnosis. Survival is known in whole months, and
  is placed in the middle of its month.
tables:
  - file: export.txt
    where:
      Site recode ICD-O-3/WHO 2008: Ovary
      Sequence number: [One primary only, 1st of 2 or more primaries]
    unless: {Survival months: 9999}
    keep: [Year of diagnosis]
    events:
      - {code: DIAGNOSIS//ovary, time: {days: 0}}
      - code: MEDS_DEATH
        time: &end {months: Survival months, plus_days: 15}
        where: {Vital status recode (study cutoff used): Dead}
      - code: LAST_CONTACT
        time: *end
        where: {Vital status recode (study cutoff used): Alive}
      # A histology code is a name, not a quantity.
      - {code: HISTOLOGY, text: Histologic Type ICD-O-3, time: {days: 0}}
      # Surgery, radiation and chemotherapy are left out: they follow the diagnosis, so only survivors get them.
      - time: {days: 0}
        columns:
          AGE_GROUP: Age recode with <1 year olds
          RACE: Race recode (W, B, AI, API)
          MARITAL_STATUS: Marital status at diagnosis
          STAGE: Combined Summary Stage (2004+)
          GRADE: Grade Recode (thru 2017)
          LATERALITY: Laterality
          CA_125: CA-125 Pretreatment Interpretation Recode (2010+)
