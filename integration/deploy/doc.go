// Package deploy checks the files in deploy/ with the programs that read them, as far as that goes without a container
// engine: Prometheus, Docker Compose, a Kubernetes API server and systemd. Its tests need the build tag deploy.
package deploy
