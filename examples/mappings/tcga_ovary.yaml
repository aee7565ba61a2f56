# TCGA's ovarian cohort, as the clinical table of Bioconductor's curatedOvarianData saved to CSV. Days count from diagnosis.
#   harness run task=survival_quartile_ovary data=tcga_ovary.yaml data.folder=FOLDER
subject: unique_patient_ID
missing: [NA]
notes: TCGA does not date stage, grade or the result of debulking surgery, so they count as known at diagnosis.
tables:
  - file: tcga_ov_clinical.csv
    events:
      - {code: DIAGNOSIS//ovary, time: {days: 0}}
      # Despite its name, days_to_death also holds the follow-up of the living.
      - {code: MEDS_DEATH, time: {days: days_to_death}, where: {vital_status: deceased}}
      - {code: LAST_CONTACT, time: {days: days_to_death}, where: {vital_status: living}}
      # Chemotherapy, response and recurrence are left out: they follow the diagnosis.
      - time: {days: 0}
        columns:
          AGE: age_at_initial_pathologic_diagnosis
          STAGE: tumorstage
          SUBSTAGE: substage
          GRADE: grade
          DEBULKING: debulking
