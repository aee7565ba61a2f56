# The paper's six classifiers, on 14 selected genes and on bicluster features. Needs the omics extra.
#   harness run examples/hodgkin/classifiers.yaml data=GSE132348_family.soft.gz
task: response_hodgkin
model:
  - logistic
  - {use: svm, filter: true, rfe: true, smote: true}
  - {use: svm, name: svm biclusters, filter: true, biclusters: true, smote: true}
  - {use: knn, filter: true, rfe: true, smote: true}
  - {use: knn, name: knn biclusters, filter: true, biclusters: true, smote: true}
  - {use: tree, filter: true, rfe: true, smote: true}
  - {use: tree, name: tree biclusters, filter: true, biclusters: true, smote: true}
  - {use: forest, filter: true, rfe: true, smote: true}
  - {use: forest, name: forest biclusters, filter: true, biclusters: true, smote: true}
  - {use: xgboost, filter: true, rfe: true, smote: true}
  - {use: xgboost, name: xgboost biclusters, filter: true, biclusters: true, smote: true}
  - {use: naive_bayes, filter: true, rfe: true, smote: true}
  - {use: naive_bayes, name: naive_bayes biclusters, filter: true, biclusters: true, smote: true}
split: {folds: 10, repeats: 3}
