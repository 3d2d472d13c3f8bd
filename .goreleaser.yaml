# `goreleaser release --snapshot --clean` writes the packages to bin/dist, and publishes nothing.
version: 2
project_name: walpost
dist: bin/dist

env:
  - CGO_ENABLED=0

before:
  hooks:
    - go build -trimpath -o bin/completions/walpost ./cmd/walpost
    - sh -c 'cd bin/completions && for shell in bash zsh fish; do ./walpost completion $shell > walpost.$shell || exit; done'

builds:
  - main: ./cmd/walpost
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - README.md
      - CHANGELOG.md
      - docs/*.md
      - deploy/**/*
      - src: bin/completions/walpost.*
        dst: completions
        strip_parent: true

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The walpost project
    section: database
    description: |-
      Change data capture from PostgreSQL to Kafka and back
      walpost takes the configuration of a Debezium connector for PostgreSQL and
      writes the same topics, exactly once. Its sink applies them to PostgreSQL.
    recommends: [ca-certificates]
    contents:
      - {src: README.md, dst: /usr/share/doc/walpost/README.md}
      - {src: CHANGELOG.md, dst: /usr/share/doc/walpost/CHANGELOG.md}
      - {src: docs/*.md, dst: /usr/share/doc/walpost/docs/}
      - {src: bin/completions/walpost.bash, dst: /usr/share/bash-completion/completions/walpost}
      - {src: bin/completions/walpost.zsh, dst: /usr/share/zsh/vendor-completions/_walpost}
      - {src: bin/completions/walpost.fish, dst: /usr/share/fish/vendor_completions.d/walpost.fish}
      - {src: deploy/systemd/*.service, dst: /usr/lib/systemd/system/}
      - {src: deploy/prometheus/alerts.yml, dst: /usr/share/walpost/alerts.yml}
      - {src: deploy/grafana/walpost.json, dst: /usr/share/walpost/dashboard.json}
      - {dst: /etc/walpost, type: dir}

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ incpatch .Version }}-dev.{{ .ShortCommit }}"

changelog:
  disable: true

# The project has no forge to upload to, and a clone's remote may be any URL.
release:
  disable: true
