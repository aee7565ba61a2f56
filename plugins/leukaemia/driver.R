# Runs ALLCatchR as a command, in base R.

COLUMNS <- c("gene symbols" = "symbol", "Ensembl ids" = "ensemble_ID", "Entrez ids" = "entrez_ID")

field <- function(line, name) sub(sprintf('.*?"%s": "([^"]*)".*', name), "\\1", line, perl = TRUE)
quoted <- function(text) sprintf('"%s"', gsub('(["\\\\])', "\\\\\\1", gsub("[[:cntrl:]]", " ", text)))
object <- function(names, values) sprintf("{%s}", paste(quoted(names), values, sep = ": ", collapse = ", "))

start <- function(line) {
  setwd(field(line, "state")) # allcatch writes predictions.tsv to the working folder
  genes <- get("ID_conversion", loadNamespace("ALLCatchR"))
  lists <- sapply(COLUMNS, function(column) sprintf("[%s]", toString(quoted(na.omit(genes[[column]])))))
  sprintf('{"learnt": {"genes": %s}}', object(names(COLUMNS), lists))
}

classify <- function(line) {
  unlink("predictions.tsv")
  counts <- file.path(field(line, "folder"), "matrix.csv")
  ALLCatchR::allcatch(Counts.file = counts, ID_class = COLUMNS[[field(line, "identifiers")]], sep = ",")
  output <- read.delim("predictions.tsv", colClasses = "character", check.names = FALSE)
  rows <- apply(output, 1, function(row) object(names(output), quoted(row)))
  sprintf('{"answers": %s}', object(output$sample, rows))
}

input <- file("stdin", open = "r")
while (length(line <- readLines(input, n = 1))) {
  sink(stderr())
  step <- if (field(line, "step") == "start") start else classify
  reply <- tryCatch(step(line), error = function(error) object("error", quoted(conditionMessage(error))))
  sink()
  cat(reply, "\n", sep = "")
  flush(stdout())
}
