# Each target does its own set-up. See docs/development.md.

# Further arguments for go test, the demo or the benchmark: make test ARGS='-run Toast -v'
ARGS ?=
# The packages that `make test` tests.
PKGS ?= ./...
# How long `make fuzz` works on each target.
FUZZTIME ?= 20s

# A slow suite is the folder integration/NAME with the build tag NAME. .golangci.yml lists the tags too.
SUITES := values keys gaps compaction topics recovery hosted upgrade parity security migration failover chaos packages deploy consumers soak

# walpost needs no C compiler; only the race detector does.
export CGO_ENABLED := $(if $(findstring -race,$(ARGS)),1,0)

# Tests mostly wait, so more of them run at once than there are cores.
GO_TEST := bin/withstack go test -count=1 -parallel=6

.PHONY: build test test-all $(SUITES) servers lint fuzz demo bench clean FORCE

build: bin/walpost

test: bin/withstack
	$(GO_TEST) -timeout=15m $(PKGS) $(ARGS)

$(filter-out chaos,$(SUITES)): bin/withstack
	$(GO_TEST) -timeout=30m -tags=$@ ./integration/$@/... $(ARGS)

# It starts servers of its own, and each of its waits has a limit.
chaos:
	go test -count=1 -v -timeout=0 -tags=chaos ./integration/chaos $(ARGS)

test-all: bin/withstack
	$(GO_TEST) -timeout=30m -tags='$(SUITES)' $(PKGS) $(ARGS)

servers: bin/withstack
	@bin/withstack

lint:
	go vet -tags='$(SUITES)' ./...
	"$$(.ci/golangci-lint)" run ./...

# go test fuzzes one target at a time.
fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$file); do \
			echo "$$target in $$(dirname $$file)"; \
			go test -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=10x $$(dirname $$file); \
		done; \
	done

demo bench: %: bin/walpost bin/%
	@WALPOST_TEST_BINARY='$(CURDIR)/bin/walpost' bin/$@ $(ARGS)

clean:
	rm -rf bin

# Go knows best what is out of date, so these always run.
bin/walpost: FORCE
	go build -o $@ ./cmd/walpost

bin/withstack: FORCE
	@go build -o $@ ./integration/cmd/withstack

bin/demo bin/bench: bin/%: FORCE
	@go build -o $@ ./integration/$*
