# The design of main_study.yaml, with local models on invented patients. It needs no key, extra or network.
#   harness run examples/main_study_keyless.yaml
task: [os_breast, ttnt_breast, os_lung, ttnt_lung]
data: {use: simulated, subjects: 306}
split: {development: 0.33}
evidence: [all, ehr, ehr+radiology]

plugin: [age_rule.py]
model:
  - forest
  - age_rule
  - random
  - {use: text_probe, name: probe}
  - cox
baseline: probe

repetitions: 3
subgroups: [SEX, {by: AGE, cuts: [65]}]
scoring: {bootstrap: 1000}
out: runs/main_study_keyless
