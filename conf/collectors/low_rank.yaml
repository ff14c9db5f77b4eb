low_rank:
  function: shiftlab.pipeline.collectors.explorers:low_rank
  rounds: 12
  horizon: 50
  beta: 0.5
  dimension: 128
  steps: 300
  epsilon: 0.1
