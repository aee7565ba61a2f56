"""`harness view`: a local web page for reading a run folder's cases, transcripts and failures. It only reads."""
