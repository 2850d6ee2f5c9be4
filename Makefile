# `make test` needs only Go. `make test-real` and `make bench` install the
# programs that they use, through the scripts in scripts/tools.d.

export CGO_ENABLED := 0
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/imgforge-test
WITH_TOOLS := PATH="$(TOOLS)/bin:$$PATH"
BUILD_FLAGS := -trimpath

# Tests with Public in their names read other people's files, from $IMGFORGE_PUBLIC.
REAL := -tags real -p 1 -timeout 40m $(if $(IMGFORGE_PUBLIC),,-skip Public)
RIG := ./testdata/rig ./testdata/rig/cmd/rig

.PHONY: build install lint test test-real bench tools rig test-rig

build:
	go build $(BUILD_FLAGS) -o bin/imgforge ./cmd/imgforge

# Into $GOBIN, or $GOPATH/bin.
install:
	go install $(BUILD_FLAGS) ./cmd/imgforge

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet -tags real,rig ./... $(RIG)
	go tool staticcheck -tags real,rig ./... $(RIG)
	scripts/install-tools "$(TOOLS)" shellcheck
	git grep -lE '^#!(/usr)?/bin/(env )?(ba)?sh|^# shellcheck shell=' -- ':!*.go' ':!*.txtar' ':!*.bu' ':!*.md' | xargs shellcheck -x

test:
	go test ./...

tools:
	scripts/install-tools "$(TOOLS)"

# Tests on real components have the build tag `real`, and names that start with TestReal.
test-real: tools
	$(WITH_TOOLS) go test $(REAL) -run '^TestReal' -count 1 ./...

bench: tools
	$(WITH_TOOLS) go test $(REAL) -run '^$$' -bench . -benchtime 1x ./...

# The stand-in OS of docs/rig.md. Its tests have the build tag `rig`.
rig:
	IMGFORGE_TOOLS="$(TOOLS)" scripts/build-rig

test-rig: rig
	IMGFORGE_TOOLS="$(TOOLS)" go test -tags rig -run '^TestRig' -count 1 -timeout 120m ./testdata/rig
