"""People at the table: playing against agents, and watching replays."""
