id: CartPole-v1
max_steps: 200
