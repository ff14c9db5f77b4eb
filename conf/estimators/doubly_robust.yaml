doubly_robust:
  function: shiftlab.offline.importance.doubly_robust:doubly_robust
  bandwidth: 0.3
  steps: 2000
  width: 64
