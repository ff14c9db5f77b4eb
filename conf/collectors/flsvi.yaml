flsvi:
  function: shiftlab.pipeline.collectors.explorers:flsvi
  rounds: 20
  horizon: 50
  beta: 1
  dimension: 192
  bandwidth: 0.5
  oversampling: 10
