"""Whether a result is accepted: the checks, what they prove, and Critic's review."""
