version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    gocritic:
      disabled-checks: [mapKey] # Tables of inputs have keys with spaces on purpose.
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005 wants errors in lower case, and ours start with the name of a field.
      checks: [all, -ST1005, -QF1008]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
