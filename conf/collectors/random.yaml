random:
  function: shiftlab.pipeline.collectors.players:random
