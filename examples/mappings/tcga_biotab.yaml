# TCGA BCR biotab files, with the column names of the lung squamous project (LUSC). Days count from diagnosis.
#   harness run task=os_lung,ttnt_lung data=tcga_biotab.yaml data.folder=FOLDER
subject: bcr_patient_barcode
encoding: latin-1
extra_header_rows: 2
missing: ["[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]", "[Completed]"]
notes: TCGA does not date stage or pathology, so they count as known at diagnosis.
tables:
  - file: "*clinical_patient_*.txt"
    events:
      - {code: DIAGNOSIS//lung, time: {days: 0}}
      - {code: COHORT_ENTRY, time: {days: 0}}
      - &death {code: MEDS_DEATH, time: {days: death_days_to}, where: {vital_status: Dead}}
      - &contact {code: LAST_CONTACT, time: {days: last_contact_days_to}}
      - time: {days: 0}
        columns:
          AGE: age_at_initial_pathologic_diagnosis
          SEX: gender
          STAGE: ajcc_pathologic_tumor_stage
          T_STAGE: ajcc_tumor_pathologic_pt
          N_STAGE: ajcc_nodes_pathologic_pn
          M_STAGE: ajcc_metastasis_pathologic_pm
          SMOKING: tobacco_smoking_history_indicator
          PACK_YEARS: tobacco_smoking_pack_years_smoked
  # The patient file's vital status is stale: later contacts and deaths are in the follow-up files.
  - file: "*clinical_follow_up_v?.?_????.txt"
    events:
      - *death
      - *contact
      - &progression {code: PROGRESSION, time: {days: new_tumor_event_dx_days_to}}
  - file: "*clinical_nte_*.txt"
    events: [*progression]
  - file: "*clinical_drug_*.txt"
    unless: {pharmaceutical_therapy_type: Ancillary}
    events:
      - code: "SYSTEMIC_THERAPY//{pharmaceutical_therapy_drug_name}"
        time: {days: pharmaceutical_tx_started_days_to}
      - code: PROGRESSION
        time: {days: pharmaceutical_tx_started_days_to}
        where: {therapy_regimen: [PROGRESSION, RECURRENCE]}
