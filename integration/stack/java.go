package stack

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The versions that walpost is tested against.
const (
	KafkaVersion    = "4.4.0"
	DebeziumVersion = "3.7.1.Final"

	minJavaVersion = 17
)

var missingJava = sync.OnceValue(func() error {
	const cure = "install Java 17 or later and Maven (apt-get install default-jdk-headless maven; brew install maven)"
	version, err := exec.Command("java", "-version").CombinedOutput()
	if err != nil {
		return errors.New("no Java found: " + cure)
	}
	if match := regexp.MustCompile(`version "(\d+)`).FindSubmatch(version); match != nil {
		if major, _ := strconv.Atoi(string(match[1])); major < minJavaVersion {
			return errors.New("this Java is too old: " + cure)
		}
	}
	if _, err := exec.LookPath("mvn"); err != nil {
		return errors.New("no Maven found: " + cure)
	}
	return nil
})

// HasJava reports whether Java and Maven are installed.
func HasJava() bool { return missingJava() == nil }

// WarnWithoutJava says loudly what a run without Java or Maven leaves untested.
func WarnWithoutJava(t T) {
	t.Helper()
	if err := missingJava(); err != nil {
		rule := strings.Repeat("!", 100)
		t.Logf("%s\n!! NOT TESTED AGAINST APACHE KAFKA: the embedded broker stands in for it.\n"+
			"!! Tests that need Apache Kafka itself, Debezium or the registry are skipped.\n!! %v\n%[1]s", rule, err)
	}
}

// NeedJava skips a test that needs Apache Kafka itself, or another Java server, where Java or Maven is missing.
// In CI, and in a program, it fails instead.
func NeedJava(t T) {
	t.Helper()
	if err := missingJava(); err != nil {
		lacking(t, err)
	}
}

// Jars returns a cached folder with the given Maven artifacts (group:artifact:version) and all that they need.
func Jars(t T, name string, artifacts ...string) string {
	t.Helper()
	return jars(t, name, artifacts)
}

func jars(t T, name string, artifacts []string, mavenArgs ...string) string {
	t.Helper()
	NeedJava(t)
	var pom strings.Builder
	pom.WriteString("<project><modelVersion>4.0.0</modelVersion>" +
		"<groupId>walpost</groupId><artifactId>jars</artifactId><version>1</version><dependencies>")
	for _, artifact := range artifacts {
		part := strings.Split(artifact, ":")
		fmt.Fprintf(&pom, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>",
			part[0], part[1], part[2])
	}
	pom.WriteString("</dependencies></project>")
	dir := cached(t, name, pom.String()+strings.Join(mavenArgs, " "), func(dir string) {
		maven(t, writeFile(t, dir, "pom.xml", pom.String()), append(mavenArgs,
			"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+filepath.Join(dir, "jars"))...)
	})
	return filepath.Join(dir, "jars")
}

func maven(t T, pom string, args ...string) {
	t.Helper()
	// Without --update-snapshots Maven remembers a failed download for a day.
	download(t, "mvn", append([]string{"--quiet", "--batch-mode", "--update-snapshots", "--file", pom}, args...)...)
}

// KafkaClasspath returns the class path of Apache Kafka's broker, tools, clients and Connect.
func KafkaClasspath(t T) string {
	t.Helper()
	artifacts := []string{"org.apache.logging.log4j:log4j-slf4j-impl:2.25.5"}
	for _, name := range []string{"kafka_2.13", "kafka-tools", "connect-runtime", "connect-json", "connect-transforms"} {
		artifacts = append(artifacts, "org.apache.kafka:"+name+":"+KafkaVersion)
	}
	return filepath.Join(Jars(t, "kafka", artifacts...), "*")
}

// quickJVM suits short lives on few cores: it starts in about half the time, and peaks lower.
var quickJVM = []string{"-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

func java(options []string, args ...string) *exec.Cmd {
	if options == nil {
		options = quickJVM
	}
	always := []string{"-Djava.net.preferIPv4Stack=true", "-Dorg.apache.logging.log4j.level=INFO", "-XX:-UsePerfData"}
	return exec.Command("java", slices.Concat(always, options, args)...)
}
