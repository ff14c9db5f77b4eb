# @package _global_
env:
  id: Ant-v5
  kwargs: {include_cfrc_ext_in_observation: false, contact_cost_weight: 0}
train:
  td3:
    learning_rate: 3.0e-4
