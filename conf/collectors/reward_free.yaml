reward_free:
  function: shiftlab.pipeline.collectors.explorers:reward_free
  rounds: 20
  horizon: 50
  beta: 1
  dimension: 192
  bandwidth: 0.5
