# Naive Bayes on bicluster features, with one setting changed at a time, as in the paper.
#   harness run examples/hodgkin/sweep.yaml data=GSE132348_family.soft.gz
# The best row was picked on the test folds, so its score is too high. Read the paired differences from `default`.
task: response_hodgkin
model:
  - {use: naive_bayes, name: default, filter: true, biclusters: true}
  - {use: naive_bayes, name: no biclusters, filter: true}
  - {use: naive_bayes, name: iterations 1, filter: true, biclusters: {iterations: 1}}
  - {use: naive_bayes, name: iterations 3, filter: true, biclusters: {iterations: 3}}
  - {use: naive_bayes, name: iterations 15, filter: true, biclusters: {iterations: 15}}
  - {use: naive_bayes, name: lift 1.1, filter: true, biclusters: {lift: 1.1}}
  - {use: naive_bayes, name: lift 2, filter: true, biclusters: {lift: 2}}
  - {use: naive_bayes, name: levels 4, filter: true, biclusters: {levels: 4}}
  - {use: naive_bayes, name: levels 7, filter: true, biclusters: {levels: 7}}
  - {use: naive_bayes, name: patterns 50, filter: true, biclusters: {patterns: 50}}
  - {use: naive_bayes, name: patterns 500, filter: true, biclusters: {patterns: 500}}
  - {use: naive_bayes, name: tolerance 0.5, filter: true, biclusters: {tolerance: 0.5}}
  - {use: naive_bayes, name: tolerance 1, filter: true, biclusters: {tolerance: 1}}
baseline: default
split: {folds: 10, repeats: 1}
