GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -s -w -X github.com/hostd-project/hostd/internal/version.stamp=$(VERSION)

.PHONY: build test demo ramdisk e2e race lint clean

# The four programs, static, in bin/.
build:
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

# Needs only Go. Checks against outside programs are skipped where those are missing.
test:
	CGO_ENABLED=0 $(GO) test -trimpath ./...

demo: build
	@scripts/demo.sh

# The preprovisioning image, from Debian's packages.
ramdisk: build
	scripts/ramdisk.sh build/ramdisks/default

# Real firmware under QEMU, and loop devices. Needs root and the packages in .ci/run.
# It runs in a network namespace of its own, so that no guest can reach anything.
e2e: ramdisk
	image=$$(scripts/test-image.sh) && HOSTD_TEST_IMAGE=$$image unshare -n sh -c 'ip link set lo up && \
		CGO_ENABLED=0 $(GO) test -trimpath -tags e2e -count 1 -timeout 20m -v -run "QEMU|BlockDevice" ./internal/e2e ./images'

race:
	CGO_ENABLED=1 $(GO) test -race ./...

lint:
	$(GO) vet -tags e2e ./...
	golangci-lint run ./...

clean:
	rm -rf bin build
