package stack

import (
	_ "embed"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

var (
	//go:embed registry/pom.xml
	registryPOM string
	//go:embed registry/settings.xml
	registrySettings string
	//go:embed registry/EmptyConfigIndex.java
	registryBean string
)

// Registry is an Apicurio schema registry. It keeps its schemas in memory, so a restart empties it.
type Registry struct {
	Server
}

// URL returns the address of the Confluent-compatible API: the value for schema.registry.url.
func (r *Registry) URL() string { return "http://" + r.Addr + "/apis/ccompat/v6" }

func startRegistry(t T) *Registry {
	t.Helper()
	NeedJava(t)
	dir := cached(t, "registry", registryPOM+registryBean, func(dir string) { buildRegistry(t, dir) })
	r := &Registry{Server{Addr: FreeAddr(t), name: "registry", stop: syscall.SIGTERM, kill: syscall.SIGKILL}}
	r.command = func() *exec.Cmd {
		return java(nil, "-Dquarkus.http.host="+r.Host(), "-Dquarkus.http.port="+r.Port(),
			"-jar", filepath.Join(dir, "target", "registry-1-runner.jar"))
	}
	r.ready = func(t T) error { return request(t, http.MethodGet, r.URL()+"/subjects", nil, nil) }
	r.launch(t)
	return r
}

func buildRegistry(t T, dir string) {
	t.Helper()
	pom := writeFile(t, dir, "pom.xml", registryPOM)
	// As global settings these leave the user's own, such as a mirror of Maven Central, in force.
	settings := "--global-settings=" + writeFile(t, dir, "settings.xml", registrySettings)
	writeFile(t, dir, "src/main/java/walpost/EmptyConfigIndex.java", registryBean)

	// Quarkus takes its settings from the project that it builds, and looks for beans only where those say.
	resources := filepath.Join(dir, "src", "main", "resources")
	maven(t, pom, settings, "dependency:unpack", "-Dartifact=io.apicurio:apicurio-registry-app:2.3.1.Final",
		"-Dmdep.unpack.includes=application.properties", "-DoutputDirectory="+resources)
	original, err := os.ReadFile(filepath.Join(resources, "application.properties"))
	Check(t, "reading the registry's settings", err)
	writeFile(t, resources, "application.properties", string(original)+"\n"+propertiesText(Properties{
		"quarkus.index-dependency.app.group-id":    "io.apicurio",
		"quarkus.index-dependency.app.artifact-id": "apicurio-registry-app",
	}))
	maven(t, pom, settings, "package", "io.quarkus:quarkus-maven-plugin:2.7.6.Final:build")
}
