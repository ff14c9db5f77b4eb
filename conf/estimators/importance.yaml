importance:
  function: shiftlab.offline.importance.sampling:importance
  bandwidth: 0.3
