# scripts/install.sh puts the programs that a machine lacks here.
TOOLS := $(or $(SUBFLEET_CACHE),$(HOME)/.cache/subfleet)/bin

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PKGS ?= ./...
FAULTS ?= 500
SUITE ?= speed
# Not named default.pgo, which would have the tests compile every dependency twice.
PROFILE := cmd/subfleet/speed.pgo
PGO ?= $(PROFILE)

.PHONY: build test test-newest demo lint generate bench profile chaos dist clean

build:
	CGO_ENABLED=0 go build -trimpath -pgo $(PGO) -ldflags '-X main.version=$(VERSION)' -o bin/subfleet ./cmd/subfleet

# The tests mostly wait for servers, so more of them run at once than there are cores.
# The fault suite runs alone: beside other packages, its many servers can take minutes to start.
ALONE := subfleet/test/chaos
# Property tests take one seed, so that a run can be repeated. RAPID_SEED=0 draws a new one.
export RAPID_SEED ?= 1
run-tests = $(if $(1),go test -race -count=1 -p 3 -parallel 8 -timeout 20m $(ARGS) $(1))
test:
	@scripts/install.sh test
	@go list $(PKGS) >/dev/null
	@$(call run-tests,$(filter-out $(ALONE),$(shell go list $(PKGS))))
	@$(call run-tests,$(filter $(ALONE),$(shell go list $(PKGS))))

# The tests take the servers that come first on PATH. RabbitMQ 4 is part of every run.
test-newest:
	newest=$$(scripts/install.sh newest) && \
		PATH="$$newest/postgresql/bin:$$newest/redis-server/bin:$$PATH" $(MAKE) test && \
		PATH="$$newest/valkey-server/bin:$$PATH" $(MAKE) test PKGS=./drivers/redis

demo: PGO = off
demo: build
	@scripts/install.sh postgres nats
	@CGO_ENABLED=0 go build -trimpath -o bin/demo ./examples/demo
	@if [ -t 0 ]; then bin/demo --stay; else bin/demo; fi

lint:
	@scripts/install.sh golangci-lint
	$(TOOLS)/golangci-lint run $(PKGS)

generate:
	@scripts/install.sh sqlc
	$(TOOLS)/sqlc generate
	go generate ./...

# make bench BENTO=path/to/bento ARGS='--brokers kafka --runs 5'; ARGS=--help lists the flags.
# make bench SUITE=table, parking, features, looking, interfaces, api, bus, recovery or scale measures other things.
bench: bench-$(SUITE)

bench-speed: build
	@scripts/install.sh postgres brokers
	@CGO_ENABLED=0 go build -trimpath -o bin/bench ./test/bench
	@bin/bench $(if $(BENTO),--bento '$(BENTO)') $(ARGS)

BENCH = scripts/install.sh test && go test -p 1 -run '^$$' -timeout 0 -bench

bench-features:
	@$(BENCH) 'Features|MQTTToSQL|Dead' -benchtime 1x ./test/bench
	@$(BENCH) . ./message/...

# make bench SUITE=table BENTO=path/to/bento CONNECT=path/to/folder ARGS='-works upsert -runs 5'
bench-table: build
	@$(BENCH) 'Table$$' -benchtime 1x ./test/bench -args -bento '$(abspath $(BENTO))' -connect '$(abspath $(CONNECT))' $(ARGS)

bench-parking:
	@$(BENCH) Parking -benchtime 1x -v ./test/bench

bench-interfaces:
	@$(BENCH) Interfaces -benchtime 1x ./test/bench

bench-looking:
	@$(BENCH) . -benchtime 50x ./test/try
	@$(BENCH) 'Tail$$' -benchtime 1x ./test/bench

bench-api:
	@$(BENCH) . -benchtime 5x ./api ./api/catalog

bench-bus:
	@$(BENCH) Publish -benchtime 60000x ./test/bus
	@$(BENCH) Backlog -benchtime 12000x ./test/bus
	@$(BENCH) Pull -benchtime 200x ./test/bus
	@$(BENCH) SteadyLoad -benchtime 9x -v ./test/bus

bench-recovery:
	@$(BENCH) Recovery -benchtime 1x ./test/chaos

bench-scale:
	@$(BENCH) Scale -benchtime 1x ./test/chaos

# Renews the CPU profile that guides the compiler.
profile:
	rm -rf bin/profiles
	$(MAKE) bench-speed PGO=off ARGS='--contenders subfleet --scenarios single,batch,keyed,large,https --runs 1 --profile bin/profiles --profile-seconds 2'
	go tool pprof -proto -output $(PROFILE) bin/profiles/*

# make chaos FAULTS=1000 SEED=7
chaos:
	@scripts/install.sh test
	SUBFLEET_CHAOS_FAULTS=$(or $(SUBFLEET_CHAOS_FAULTS),$(FAULTS)) SUBFLEET_CHAOS_SEED=$(or $(SEED),$(SUBFLEET_CHAOS_SEED),$$(date +%s)) \
		go test -v -count=1 -parallel 16 -timeout 0 ./test/chaos

dist:
	scripts/dist.sh '$(VERSION)' $(PLATFORMS)

clean:
	rm -rf bin dist
