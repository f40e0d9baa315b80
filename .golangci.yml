version: "2"
run:
  build-tags: [e2e, peers, browser, recordings]
  allow-serial-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, forbidigo, gocritic, gosec, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '^testing\.\w+\.Skip$|\.Skip(f|Now)$'
          msg: CI would not show the skip; use testtool.Need or testtool.Skip
    gosec:
      # Disk formats convert between integer sizes throughout, and paths,
      # programs and URLs come from the operator by design.
      excludes: [G104, G115, G204, G301, G302, G304, G306, G702, G703, G704]
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests hold made-up passwords, use seeded random numbers, and run servers that only they call.
      - path: _test\.go
        linters: [gosec]
        text: "G101|G112|G404|G705"
      # A test's helper names the node that it is about, even if every test has only one.
      - path: server/internal/ironic/.*_test\.go
        linters: [unparam]
      - path: internal/testkit/testtool/
        linters: [forbidigo]
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
