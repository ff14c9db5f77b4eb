# @package hydra.launcher
# A job that is pre-empted or runs out of time is queued again, and carries on from the store.
timeout_min: 240
cpus_per_task: 1
mem_gb: 4
max_num_timeout: 20
additional_parameters: {requeue: true}
