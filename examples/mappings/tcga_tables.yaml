# TCGA as two tables: patients (Firehose fields joined to TCGA-CDR outcomes) and drugs. Days count from diagnosis.
#   harness run task=os_breast,os_lung,ttnt_breast,ttnt_lung data=tcga_tables.yaml data.folder=FOLDER
subject: patient
notes: TCGA does not date stage, receptors or pathology, so they count as known at diagnosis.
tables:
  - file: tcga_patients.csv
    keep: [project, tissue_source_site]
    events:
      - {code: DIAGNOSIS//breast, time: {days: 0}, where: {project: BRCA}}
      - {code: DIAGNOSIS//lung, time: {days: 0}, where: {project: [LUAD, LUSC]}}
      - {code: DIAGNOSIS//ovary, time: {days: 0}, where: {project: OV}}
      - {code: COHORT_ENTRY, time: {days: 0}}
      - {code: MEDS_DEATH, time: {days: OS.time}, where: {OS: 1}}
      - {code: LAST_CONTACT, time: {days: OS.time}, where: {OS: 0}}
      - {code: PROGRESSION, time: {days: new_tumor_event_dx_days_to}}
      # Performance scores are left out: many were recorded after treatment.
      - time: {days: 0}
        columns:
          AGE: age_at_initial_pathologic_diagnosis
          SEX: gender
          HISTOLOGY: histological_type
          STAGE: pathologic_stage
          CLINICAL_STAGE: clinical_stage
          T_STAGE: pathologic_t
          N_STAGE: pathologic_n
          M_STAGE: pathologic_m
          GRADE: neoplasm_histologic_grade
          OESTROGEN_RECEPTOR: breast_carcinoma_estrogen_receptor_status
          PROGESTERONE_RECEPTOR: breast_carcinoma_progesterone_receptor_status
          HER2: lab_proc_her2_neu_immunohistochemistry_receptor_status
          POSITIVE_NODES: number_of_lymphnodes_positive_by_he
          MENOPAUSE: menopause_status
          PACK_YEARS: number_pack_years_smoked
  - file: tcga_drugs.csv
    unless: {therapy_type: ancillary}
    events:
      - {code: "SYSTEMIC_THERAPY//{drug}", time: {days: start_day}}
      - {code: PROGRESSION, time: {days: start_day}, where: {indication: [progression, recurrence]}}
