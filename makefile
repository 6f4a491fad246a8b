export CGO_ENABLED = 0
export AWS_EC2_METADATA_DISABLED = true

# The race detector needs a C compiler, which a fresh machine may lack.
RACE ?= $(if $(shell command -v cc),-race)

# The race detector takes minutes on these. make test-race includes them.
# What they run concurrently is in the built binary, which it cannot see into:
UNRACED = ./test/e2e ./test/netboot
# They start no goroutines:
UNRACED += ./scheduler/... ./internal/spec ./internal/sim/trace
# It would compile AWS's SDK a second time for them:
UNRACED += ./cmd/... ./cloud ./cloud/ec2 ./internal/store/audit ./test/scan
RACED = $(filter-out $(shell go list $(UNRACED)),$(shell go list ./...))

.PHONY: build demo test test-alerts test-browser test-data test-ec2 test-race test-vm lint bench clean

build:
	go build -o bin/muster ./cmd/muster

demo: build
	bin/muster demo

# ./internal/store runs both ways, since only its fixtures' tests need AWS's SDK.
test:
	$(if $(RACE),,@echo "no C compiler, so the tests run without the race detector")
	@go test -timeout 15m $(UNRACED) ./internal/store; unraced=$$?; \
		$(if $(RACE),CGO_ENABLED=1) go test $(RACE) -timeout 15m $(RACED) && exit $$unraced

# Every package under the race detector. Needs a C compiler.
test-race:
	CGO_ENABLED=1 go test -race -timeout 15m ./...

# Checks the example alert rules. Needs promtool, which comes with Prometheus.
test-alerts:
	promtool check rules deploy/prometheus/alerts.yml
	promtool test rules deploy/prometheus/alerts_test.yml

# Drives the dashboard in Chromium, which must be on the PATH. SCREENSHOTS=FOLDER keeps a picture of each page.
test-browser:
	go test -tags browser -count 1 -run Dashboard ./test/e2e -screenshots "$(abspath $(SCREENSHOTS))"

# Compares topologies with lscpu's, on copies of real machines' sysfs. docs/placement.md says what DATA holds.
test-data:
	MUSTER_TEST_DATA="$(abspath $(DATA))" go test -tags data -count 1 -v -run RealMachines ./internal/agent/topology

# Runs the ec2 provider against moto_server, which must be on the PATH. See docs/ec2.md.
test-ec2:
	go test -tags moto -count 1 -timeout 15m ./test/ec2

# Boots emulated machines from a running Muster. docs/netboot.md lists what it needs.
test-vm:
	go test -tags vm -count 1 -timeout 30m -v ./test/vm

.PHONY: fuzz
FUZZTIME ?= 20s

# Runs each fuzz test for FUZZTIME. A failing input is kept under its package's testdata, where make test runs it.
fuzz:
	@status=0; for file in $$(grep -rl --include '*_test.go' '^func Fuzz' .); do \
		for name in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			echo "$$name in $$file"; \
			go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $(FUZZFLAGS) $$(dirname $$file) || status=1; \
		done; \
	done; exit $$status

.PHONY: chaos chaos-short
SEED ?= 1
TASKS ?= 20000
FAULTS ?= 300

# Runs an installation under faults, for about 15 minutes. See docs/faults.md.
chaos:
	go test -tags chaos -count 1 -timeout 0 -v ./test/chaos -seed $(SEED) -tasks $(TASKS) -faults $(FAULTS)

# One fault of each kind.
chaos-short:
	$(MAKE) chaos TASKS=300 FAULTS=15

.PHONY: dist test-dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist:
	scripts/dist.sh $(PLATFORMS)

# Installs from an archive and with go install, and runs the demo from each. It takes minutes, so CI leaves it out.
test-dist: dist
	scripts/test-dist.sh

# Writes testdata/format-N for the present data format, and tries it. OVERWRITE=1 replaces one that no release has.
.PHONY: fixture
fixture:
	go test -count 1 -run TestWritingAFixture ./internal/store -fixture $(if $(OVERWRITE),-overwrite)
	go test -count 1 -run TestEveryReleasedDatabase ./internal/store

lint:
	go vet -tags vm,data,moto,browser,soak,chaos ./...
	golangci-lint run ./...

# An hour of steady load, after which memory, goroutines and the job queue must be no larger.
.PHONY: soak
soak:
	go test -tags soak -count 1 -timeout 90m -v -run Soak ./test/e2e

# docs/performance.md says what it needs.
bench: build
	go test -run '^$$' -bench . -timeout 60m -p 1 ./...

clean:
	rm -rf bin dist
