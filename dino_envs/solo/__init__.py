"""One seat against agents: the Gymnasium and Stable-Baselines3 views."""
