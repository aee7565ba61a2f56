# The paper's whole protocol for the SVM, with every step inside the training fold. Needs the omics extra.
#   harness run examples/hodgkin/nested.yaml data=GSE132348_family.soft.gz
task: response_hodgkin
model:
  - logistic
  - {use: svm_rfe, name: nested, smote: true, tune: true}
split: {folds: 10, repeats: 3}
