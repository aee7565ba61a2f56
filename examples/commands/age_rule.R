# The same outside system in base R. With jsonlite, fromJSON and toJSON replace `field` and `sprintf`.

field <- function(line, name) sub(sprintf('.*?"%s": "([^"]*)".*', name), "\\1", line, perl = TRUE)
read <- function(line, name) read.csv(file.path(field(line, "folder"), name), colClasses = c(case_id = "character"))

scale <- 36500
input <- file("stdin", open = "r")
while (length(line <- readLines(input, n = 1))) {
  reply <- "{}"
  if (field(line, "step") == "fit") {
    scale <- 55 * mean(read(line, "labels.csv")$days)
  } else if (field(line, "step") == "predict") {
    ages <- subset(read(line, "events.csv"), code == "AGE")
    answers <- sprintf('"%s": %.17g', ages$case_id, scale / ages$numeric_value)
    reply <- sprintf('{"answers": {%s}}', paste(answers, collapse = ", "))
  }
  cat(reply, "\n", sep = "")
  flush(stdout())
}
