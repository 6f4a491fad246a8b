version: "2"

run:
  build-tags: [vm, data, moto, browser, soak, chaos]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 30
    misspell:
      locale: UK
      mode: restricted
      ignore-rules: [utilization] # a policy's name
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: the time comes in with the snapshot
        - pattern: ^fmt\.(Print|Fprint|Scan)
          msg: no I/O here
    depguard:
      rules:
        everywhere:
          files: ["$all", "!**/internal/logging/*.go"] # which formats grip's messages with it
          deny:
            - {pkg: log/slog, desc: log with grip}
        model:
          list-mode: lax
          files: ["**/model/*.go", "!$test"]
          deny:
            - {pkg: github.com/musterfleet/muster, desc: the model depends on nothing of Muster's}
            - {pkg: os, desc: the model does no I/O}
            - {pkg: net, desc: the model does no I/O}
        client:
          list-mode: strict
          files: ["**/client/*.go", "!$test"]
          allow: [$gostd, github.com/pkg/errors, github.com/musterfleet/muster/model]
        scheduler:
          list-mode: strict
          files: ["**/scheduler/*.go", "**/scheduler/numa/*.go", "**/internal/record/*.go", "!$test"]
          allow: [cmp, container/heap, bytes, encoding/json, reflect, fmt, iter, maps, math$, math/bits, slices, sort, strconv, strings, time,
            github.com/musterfleet/muster/model, github.com/musterfleet/muster/scheduler/numa, github.com/musterfleet/muster/internal/vacancy]
        no-database:
          list-mode: lax
          files: ["**/cloud/**/*.go", "**/cloud/*.go", "**/internal/agent/**/*.go", "**/internal/agent/*.go", "**/internal/ci/github/*.go", "**/internal/ci/*.go", "!$test"]
          deny:
            - {pkg: go.mongodb.org, desc: providers and agents never see the database}
            - {pkg: github.com/musterfleet/muster/internal/store, desc: providers and agents never see the database}
            - {pkg: github.com/musterfleet/muster/internal/fleet, desc: providers and agents never see the database}
        store:
          list-mode: lax
          files: ["**/internal/store/*.go", "**/units/queue/*.go", "!$test"]
          deny:
            - {pkg: github.com/musterfleet/muster/scheduler, desc: storage knows no rules}
            - {pkg: github.com/musterfleet/muster/cloud, desc: storage knows no providers}
        above-the-store:
          list-mode: lax
          files: ["**/internal/fleet/*.go", "**/units/*.go", "**/service/*.go", "!$test"]
          deny:
            - {pkg: go.mongodb.org, desc: queries belong in the store}
            - {pkg: github.com/mongodb/amboy, desc: Amboy belongs in the queue}
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(model|scheduler|internal/actions)/
      - linters: [forbidigo, gocognit, unparam]
        path: _test\.go$

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
