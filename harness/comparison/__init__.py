"""`harness compare`: one paired leaderboard from several run folders."""
