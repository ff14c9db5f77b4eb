noisy:
  function: shiftlab.pipeline.collectors.players:noisy
  epsilon: ${noisy.epsilon}
  sd: ${noisy.sd}
