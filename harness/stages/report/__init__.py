"""`harness report`: words and draws the results, as one page that needs no network. It decides nothing."""
