GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -s -w -X github.com/hostd-project/hostd/internal/base/version.stamp=$(VERSION)
# gRPC's tracing page needs Go's templates, with which the linker keeps every method: 40% more daemon.
SMALL = -tags grpcnotrace

PREFIX ?= /usr/local

.PHONY: build share install install-ramdisk deb test recordings apidiff peers browser demo playground playground-stop ramdisk ramdisk-amd64 ramdisk-arm64 e2e e2e-all bench bench-requests bench-scale kills openapi-baseline store-fixture bench-image bench-claim soak race lint clean

# The four programs, static, in bin/. With another machine's GOARCH, in bin/GOARCH/.
FOREIGN = $(filter-out $(shell $(GO) env GOHOSTARCH),$(GOARCH))
build:
	CGO_ENABLED=0 $(GO) build -trimpath $(SMALL) -ldflags '$(LDFLAGS)' -o bin/$(FOREIGN:%=%/) ./cmd/...

# Man pages and shell completions.
share: build
	rm -rf build/share && mkdir -p build/share/man1
	CGO_ENABLED=0 $(GO) run -trimpath ./internal/cli/manpages build/share/man1
	bin/hostd --help | sed -e '/^@HELP@$$/{r /dev/stdin' -e 'd;}' cmd/hostd/hostd.8.in >build/share/hostd.8
	for shell in bash zsh fish; do bin/hostctl completion $$shell >build/share/hostctl.$$shell || exit; done

install: share
	PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' scripts/install.sh programs

install-ramdisk: ramdisk
	PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' scripts/install.sh ramdisk

# Two Debian packages, in build/deb/. Needs no root.
deb: share ramdisk
	scripts/deb.sh hostd '$(VERSION)'
	scripts/deb.sh hostd-ramdisk '$(VERSION)'

# Needs only Go. Checks against outside programs are skipped where those are missing.
# No target uses Go's test cache, which cannot see the programs that a test builds or runs.
test:
	CGO_ENABLED=0 $(GO) test -trimpath -count 1 ./...

# The Redfish driver against recordings of real BMCs, which are not in the repository. Fails without them.
RECORDINGS ?= ../shared/redfish-trees
recordings:
	HOSTD_RECORDINGS='$(abspath $(RECORDINGS))' CGO_ENABLED=0 $(GO) test -trimpath -tags recordings -count 1 -v -run Recording ./drivers/redfish ./internal/e2e

# Fails if the exported Go API breaks that of the release in scripts/release-api.zip. To promise
# a later release, run `apidiff -m -w scripts/release-api.zip MODULE` in its checkout.
APIDIFF = golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
apidiff:
	broken=$$(CGO_ENABLED=0 GOFLAGS=-trimpath $(GO) run $(APIDIFF) -m -incompatible scripts/release-api.zip $$($(GO) list -m)) && \
		echo "$${broken:-nothing incompatible}" && [ -z "$$broken" ]

demo: build
	@scripts/demo.sh

# Leaves a daemon and a simulated rack running, in build/playground/. Needs no root.
playground: build
	@CGO_ENABLED=0 $(GO) build -trimpath -o build/playground/ ./internal/sim/playground
	@build/playground/playground start build/playground

playground-stop:
	@[ ! -x build/playground/playground ] || build/playground/playground stop build/playground

# The web page, in headless Chromium.
browser:
	HOSTD_REQUIRE_TOOLS=1 CGO_ENABLED=0 $(GO) test -trimpath -tags browser -count 1 -timeout 3m -v ./internal/e2e/browser

# The preprovisioning image, from Debian's packages.
ramdisk: build
	scripts/ramdisk.sh build/ramdisks/default

# The same for one architecture, on a machine of either.
ramdisk-amd64 ramdisk-arm64: ramdisk-%: build
	CGO_ENABLED=0 GOARCH=$* $(GO) build -trimpath -ldflags '$(LDFLAGS)' -o bin/$*/ ./cmd/hostagent
	scripts/ramdisk.sh build/ramdisks/$* --arch $*

# Real firmware under QEMU, and loop devices. Needs root and the packages in .ci/run.
# It runs in a network namespace of its own, so that no guest can reach anything.
# Whatever needs a download (the images, and the tests' Go modules) is fetched before it enters.
# e2e-all adds the tests whose names begin TestQEMUSlow. Run it after a change to the ramdisk, the
# loaders or their scripts. It also needs qemu-system-arm, qemu-efi-aarch64, grub-efi-amd64-bin and squashfs-tools.
# E2E picks tests by name.
E2E ?= QEMU|BlockDevice|FullFileSystem|Netns
e2e: SKIP = -skip ^TestQEMUSlow
e2e-all: SLOW_IMAGES = HOSTD_TEST_OS_ARM64=$$(scripts/test-os.sh arm64); \
	HOSTD_TEST_OS_OLD=$$(scripts/test-os.sh amd64 bullseye); HOSTD_TEST_LIVE=$$(scripts/test-live.sh);
e2e-all: ramdisk-arm64
e2e e2e-all: deb
	$(GO) mod download
	set -ae; HOSTD_TEST_IMAGE=$$(scripts/test-image.sh); HOSTD_TEST_MIRROR=$$(scripts/test-image.sh mirror); \
		HOSTD_TEST_OS=$$(scripts/test-os.sh); $(SLOW_IMAGES) \
		HOSTD_OUTER_NETNS=$$(readlink /proc/self/ns/net) \
		unshare -n sh -c 'ip link set lo up && \
		CGO_ENABLED=0 $(GO) test -trimpath -tags e2e -count 1 -timeout $(if $(SKIP),20m,90m) -v "$$@" -run "$(E2E)" \
		./internal/e2e ./images ./internal/agent/linux' - $(SKIP)

# hostd beside Ironic, and with 10,000 hosts. BENCH passes flags. See docs/performance.md.
bench:
	@CGO_ENABLED=0 $(GO) build -trimpath $(SMALL) -o build/bench/ ./cmd/hostd ./cmd/hostctl ./internal/bench/scale
	@build/bench/scale -bin build/bench $(BENCH)

# The CPU time of claims and deletes with 10,000 hosts, against 1,000. CASES picks some. See docs/performance.md.
bench-scale:
	CGO_ENABLED=0 $(GO) test -trimpath -run '^$$' -bench 'Scale/$(CASES)' -benchtime 1x -timeout 2h ./provisioner

# The memory and CPU of the worst request to each route. BENCH passes flags. See docs/performance.md.
bench-requests:
	@CGO_ENABLED=0 $(GO) build -trimpath $(SMALL) -o build/bench/ ./cmd/hostd ./internal/bench/requests
	@build/bench/requests -hostd build/bench/hostd $(BENCH)

# kill -9 under load, 100 times, and at each point of a conform on every simulated vendor.
kills:
	CGO_ENABLED=0 $(GO) test -trimpath -count 1 -v -run TestKillsUnderLoad ./internal/e2e -kill.rounds 100
	CGO_ENABLED=0 $(GO) test -trimpath -count 1 -timeout 1h -parallel 8 -run 'TestKillAtEveryStepOfAConform|TestF30Kill' ./internal/e2e -kill.all

# Makes today's OpenAPI document the one that later versions must honour. Run it only for a release.
openapi-baseline:
	CGO_ENABLED=0 $(GO) test -trimpath -count 1 -run TestOpenAPIKeepsItsPromises ./server -openapi.update

# Keeps a store of today's format, which later versions must open whole. It never replaces one.
store-fixture:
	CGO_ENABLED=0 $(GO) test -trimpath -count 1 -run TestAKeptStoreOpensWhole ./provisioner -fixture.update

# The image writer beside qemu-img and dd, on a loop device. Needs root. See docs/performance.md.
ROUNDS ?= 5
bench-image:
	@CGO_ENABLED=0 $(GO) build -trimpath $(SMALL) -o build/bench/ ./cmd/hostd ./internal/bench
	@image=$$(scripts/test-image.sh) && build/bench/bench -hostd build/bench/hostd -image "$$image" -rounds $(ROUNDS)

# The time from a claim to an OS that is up, under QEMU. Needs what e2e does. See docs/performance.md.
CLAIMS ?= 3
bench-claim: ramdisk
	$(GO) mod download
	set -ae; HOSTD_TEST_IMAGE=$$(scripts/test-image.sh); HOSTD_OUTER_NETNS=$$(readlink /proc/self/ns/net) \
		unshare -n sh -c 'ip link set lo up && CGO_ENABLED=0 $(GO) test -trimpath -tags e2e -run "^$$" \
		-bench "ClaimToUp/$(CASES)" -benchtime $(CLAIMS)x -timeout 2h ./internal/e2e'

# The seeded simulation, at length. FIRST picks other seeds. The seeds are shared out among
# JOBS processes of one thread each, which saves the hand-offs between threads.
SEEDS ?= 100000
FIRST ?= 1
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
soak:
	CGO_ENABLED=0 $(GO) test -trimpath -c -o build/soak.test ./provisioner
	seq $(JOBS) | GOMAXPROCS=1 GOGC=800 xargs -P $(JOBS) -I @ sh -c 'from=$$(((@ - 1) * $(SEEDS) / $(JOBS))); exec build/soak.test -test.v \
		-test.run "TestSimulation$$" -sim.go-on -sim.first $$(($(FIRST) + from)) -sim.seeds $$((@ * $(SEEDS) / $(JOBS) - from))'

# Our drivers, simulator and network data against cloud-init, ipmi_sim, Ironic, ipmitool, redfishtool and sushy, and Ironic's
# clients against the daemon. Needs what .ci/run installs. HOSTD_OPENSTACK is the folder with Ansible, openstacksdk and the newer CLI.
HOSTD_OPENSTACK ?= $(or $(HOSTD_CACHE),$(HOME)/.cache/hostd)/tools/openstack
peers:
	HOSTD_OPENSTACK='$(abspath $(HOSTD_OPENSTACK))' HOSTD_REQUIRE_TOOLS=1 CGO_ENABLED=0 $(GO) test -trimpath -tags peers -count 1 -v -run Peer ./cmd/hostd ./internal/store/... ./drivers/... ./internal/sim/... ./internal/e2e ./images ./server/internal/ironic

# The tests in internal/e2e run programs that are built without the detector.
race:
	CGO_ENABLED=1 $(GO) test -trimpath -race -count 1 $$($(GO) list ./... | grep -v /internal/e2e)

# These settings share what the other targets have compiled. The linter's cache holds paths, so each checkout has its own.
lint:
	CGO_ENABLED=0 $(GO) vet -trimpath -tags e2e,peers,browser,recordings ./...
	CGO_ENABLED=0 GOFLAGS=-trimpath GOLANGCI_LINT_CACHE='$(CURDIR)/build/lint' golangci-lint run ./...

clean:
	rm -rf bin build
