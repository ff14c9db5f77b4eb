"""Training DQN and TD3 targets."""
