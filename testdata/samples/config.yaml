# Two pools of agent processes on the server's machine, and one of physical machines.
x-local: &local
  provider: local
  idle_timeout: 30s
  local: {boot_time: 1s}

pools:
  - <<: *local
    name: linux
    min_hosts: 0
    max_hosts: 20
    slot: {cpus: 1, memory: 256MiB}
    sizes:
      - {name: large, cpus: 4, memory: 8GiB, price: 0.17, zones: 2}
    labels:
      os: linux
    strategy: price
    policy: reactive

  - <<: *local
    name: batch
    max_hosts: 4
    idle_timeout: 5m
    policy: utilization
    utilization:
      target_time: 10m
      future_fraction: 0.25
      round_up: true

  - name: lab
    provider: static
    heartbeat_timeout: 2m
    quarantine_after: 5
    placement: spread
    overflow: linux
    overflow_wait: 30s
    idle_tasks:
      - {name: soak, command: [./soak.sh]}
      - name: fuzz
        command: ./fuzz --minutes "$MINUTES"
        env: {MINUTES: 20}
        cpus: 2
        pin: cores
        selector: {disk: ssd}
        timeout: 30m
        cooldown: 1h

users:
  - {name: "*", max_queued: 5000}
  - name: ada@example.com
    weight: 2.5
    max_slots: 40

jobs:
  allocate: {every: 5s}
  prune:
    cron: "30 3 * * *"

retention:
  logs: 14d
