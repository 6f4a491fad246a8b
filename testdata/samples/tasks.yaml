# A build, two test shards, and a release whose steps share one host and folder.
pool: linux

groups:
  - name: release
    max_hosts: 1
    setup: mkdir -p dist
    teardown: rm -r dist

tasks:
  - name: build
    command: |
      echo "building $VERSION"
      sleep 1
    env:
      VERSION: 1.10
    cpus: 2
    memory: 1GiB
    priority: 10
    timeout: 10m

  - &test
    name: test
    command: echo "testing shard $SHARD"
    env: {SHARD: 1}
    cpus: 0.5
    depends_on: [build]
  - <<: *test
    env: {SHARD: 2}

  - name: package
    group: release
    command: [touch, dist/café.tar]
    depends_on: [test]
  - name: publish
    group: release
    command: [ls, dist]
    retries: 0
