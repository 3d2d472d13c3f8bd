version: "2"

run:
  allow-parallel-runners: true
  build-tags: [values, keys, gaps, compaction, topics, recovery, hosted, upgrade,
    parity, security, migration, failover, chaos, packages, deploy, consumers, soak]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Hanging up: there is nobody left to tell.
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (*github.com/jackc/pgx/v5/pgconn.PgConn).Close
        - (github.com/jackc/pgx/v5.Tx).Rollback
        - (net.Conn).Close
        - (net.Listener).Close
        - (io.ReadCloser).Close
        # Printing to a terminal or into memory.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: unused-parameter
        - name: var-declaration
        - name: var-naming
    # Data flows one way through the packages. In lax mode the longer of an allowed and a denied prefix wins.
    # Tests are free to use integration/stack.
    depguard:
      rules:
        envelope:
          list-mode: lax
          files: ["${base-path}/envelope/**"]
          allow: [github.com/walpost/walpost/envelope]
          deny:
            - {pkg: github.com/walpost/walpost/, desc: envelope imports nothing of ours}
            - {pkg: github.com/jackc/, desc: envelope knows no database}
            - {pkg: github.com/twmb/franz-go, desc: envelope knows no Kafka}
        signal:
          list-mode: lax
          files: ["${base-path}/signal/**", "!$test"]
          allow: [github.com/walpost/walpost/envelope, github.com/walpost/walpost/signal]
          deny:
            - {pkg: github.com/walpost/walpost/, desc: signal imports only envelope}
        offsets:
          list-mode: lax
          files: ["${base-path}/offsets/**", "!$test"]
          allow: [github.com/walpost/walpost/envelope, github.com/walpost/walpost/internal/]
          deny:
            - {pkg: github.com/walpost/walpost/, desc: offsets imports only envelope and internal}
        connector:
          files: ["${base-path}/connector/**"]
          deny:
            - {pkg: github.com/walpost/walpost/consumer, desc: the two sides meet only in envelope}
        consumer:
          list-mode: lax
          files: ["${base-path}/consumer/**", "!$test"]
          allow:
            - github.com/walpost/walpost/consumer
            - github.com/walpost/walpost/envelope
            - github.com/walpost/walpost/internal/
          deny:
            - {pkg: github.com/walpost/walpost/, desc: consumer imports only envelope and internal}
        shared:
          files: ["${base-path}/internal/{awsiam,certs,config,datepattern,failpoint,finding,kafka,monitor,panics,postgres,registry,retry}/**", "!$test"]
          deny:
            - {pkg: github.com/walpost/walpost/connector, desc: what both sides use depends on neither}
            - {pkg: github.com/walpost/walpost/consumer, desc: what both sides use depends on neither}
        binary:
          files: ["$all", "!$test", "!${base-path}/integration/**"]
          deny:
            - {pkg: github.com/walpost/walpost/integration, desc: test code stays out of the binary}
            - {pkg: github.com/twmb/franz-go/pkg/kfake, desc: the embedded broker stays out of the binary}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/walpost/walpost]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
