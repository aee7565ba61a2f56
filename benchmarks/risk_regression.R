# Prints the median seconds of riskRegression's Score, then each model's AUC and Brier score with their standard errors.
suppressMessages({
  library(riskRegression)
  library(survival)
})
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
risks <- as.list(rows[grep("^m[0-9]", names(rows))])
scored <- function() {
  Score(risks, Surv(days, event) ~ 1, rows, times = as.numeric(arguments[2]), null.model = FALSE, contrasts = TRUE)
}
result <- scored()
seconds <- median(replicate(5, system.time(scored())[["elapsed"]]))
figures <- c(result$AUC$score$AUC, result$Brier$score$Brier, result$AUC$score$se, result$Brier$score$se)
cat(seconds, sprintf("%.12g", figures))
