// Package packages installs walpost as its users do, outside the checkout, and runs a pipeline with it.
// It builds from a fresh clone, and so tests what is committed. Its tests need the build tag packages.
package packages
