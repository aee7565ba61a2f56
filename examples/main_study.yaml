# Three frontier models and Cox against a probe, on two cancers, two endpoints and three evidence conditions.
#   harness plan examples/main_study.yaml
#   harness run examples/main_study.yaml data=events.parquet budget=USD
# It needs three API keys, and the foundation and imaging extras. See docs/how-to/main-study.md.
task: [os_breast, ttnt_breast, os_lung, ttnt_lung]
data: {use: simulated, subjects: 306, images: true}   # invented patients, until you give your own
split: {development: 0.33}
evidence: [all, ehr, ehr+radiology]

model:
  - {use: openai/gpt-5.6-sol, name: gpt}
  - {use: google/gemini-3.7-flash, name: gemini}
  - {use: anthropic/claude-opus-5, name: claude}
  - {use: probe/sentence-transformers/all-MiniLM-L6-v2, name: probe, image_model: facebook/dinov2-small}
  - cox
baseline: probe

repetitions: 3
subgroups: [SEX, {by: AGE, cuts: [65]}]
scoring: {bootstrap: 1000}
out: runs/main_study
