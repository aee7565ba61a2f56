# harness run examples/study.yaml
task: [os_breast, os_lung]
plugin: [age_rule.py]
model:
  - cox
  - use: forest
    name: large_forest
    trees: 300
  - age_rule
  - random
split: {development: 0.5}
scoring: {hourly_rate_usd: 0.2}
